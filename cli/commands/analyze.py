import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from dermaflow.cli import options

if TYPE_CHECKING:
    from dermaflow.runtime.draft import Draft


def analyze(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            readable=False,
            help="Pictures, videos, ultrasound files, sessions, or folders of them.",
        ),
    ],
    out: options.Out = None,
    graph: Annotated[str, Option(metavar="G", help=options.GRAPH_HELP)] = "default",
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
    pictures: options.Pictures = False,
    metrics_port: options.MetricsPort = None,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the files over a Ray cluster that can see them."),
    ] = None,
) -> None:
    """Run the nodes over files, and write one line for each frame.

    Pictures are scored by the stronger model; --set detector.tier=live is quicker. A file that
    cannot be read gets an `error` line, the rest go on, and the exit status is 1. What an
    ultrasound file does not say of itself is set on `probe`: see `dermaflow nodes ultrasound.file`.
    After an interruption, the same command goes on from where it stopped.

    \b
    dermaflow analyze photos/ --out results --pictures
    dermaflow analyze sweep.mha --out results --set probe.frequency_mhz=50
    """
    from dermaflow.runtime.forkserver import start_server

    start_server()

    from dermaflow.cli import graphs, shortcuts
    from dermaflow.cli.bookmark import Bookmark
    from dermaflow.cli.execute import default_out, execute
    from dermaflow.nodes.session.archive import Archive, survey
    from dermaflow.protocols import Frame, Scan
    from dermaflow.runtime.draft import Draft, Entry
    from dermaflow.runtime.graph import Graph
    from dermaflow.runtime.node import printable

    out = out or default_out()
    draft = graphs.read_graph(graph)
    draft.keep_simulators = True
    graphs.adjust(draft, profile, assignments, pictures)
    feeds = _read_files(draft, paths, [Frame, Scan])
    reader = draft.nodes["files"]
    config = Graph(Draft({"files": reader})).nodes["files"].config
    assert isinstance(config, Archive.Config)
    files, others = survey(config, out)
    if not any(path.exists() for path in files):
        raise ValueError(_why_nothing(paths, others))

    bookmark = Bookmark(out, _job(draft))
    left = {path: files[path] for path in files if printable(path) not in bookmark.done}
    reader.put("surveyed", Entry(left, "analyze"))
    _set_defaults(draft, append=bool(bookmark.done))
    # Only the branches that have work are started.
    contents = set(files.values())
    if Frame in feeds and contents - {"ultrasound"}:
        graphs.rewire(draft, {feeds[Frame]: ["files.frames"]})
    if Scan in feeds and (contents & {"ultrasound", "session"} or Frame not in feeds):
        graphs.rewire(draft, {feeds[Scan]: ["files.scans"]})
    built = Graph(draft, live=False)
    read = {link.output for link in built.links if link.sender == "files"}
    for modality, port in {"dermoscopy": "frames", "ultrasound": "scans"}.items():
        if port not in read and (left_out := [path for path in files if files[path] == modality]):
            raise ValueError(f"this graph has no nodes for {modality}, which {left_out[0]} needs")

    bookmark.lay()
    if others:
        echo(f"Passing over {_kinds(others)}.")
    if bookmark.done:
        echo(f"Going on after the {len(bookmark.done)} files that are done.")
    if ray:
        from dermaflow.cli.cluster import analyze_on_cluster

        arguments = ["--graph", graph, *["--pictures"] * pictures]
        arguments += [f"--profile={each}" for each in profile or []]
        # Each batch is given one core.
        arguments += [f"--set={name}.threads=1" for name in built.nodes if name != "files"]
        arguments += [f"--set={each}" for each in assignments or []]
        finished, flawless = True, analyze_on_cluster(ray, list(left), arguments, out)
    else:
        shortcuts.skip_unseen_renderings(draft, built)
        shortcuts.use_every_core(draft, built, len(left))
        built = Graph(draft, live=False, unchecked=draft.nodes)
        outcome = execute(built, out, metrics_port=metrics_port)
        finished, flawless = outcome.succeeded and not outcome.interrupted, not outcome.errors
    if finished:
        bookmark.finish()
    raise Exit(0 if finished and flawless and not bookmark.had_errors else 1)


def _job(draft: "Draft") -> str:
    """All that decides the results, however it was written."""
    return repr(
        [
            (name, node.type and node.type.value, {key: entry.value for key, entry in given})
            for name, node in draft.nodes.items()
            for given in (node.inputs.items(), node.settings.items())
        ]
    )


def _set_defaults(draft: "Draft", append: bool) -> None:
    from dermaflow.runtime.draft import Entry

    defaults: dict[str, dict[str, object]] = {
        "dermoscopy.detector": {"tier": "capture"},
        "sinks.pictures": {"every_s": 0},
        "sinks.results": {"append": append},
    }
    for node in draft.nodes.values():
        for key, value in defaults.get(str(node.type and node.type.value), {}).items():
            node.settings.setdefault(key, Entry(value, "analyze"))


def _read_files(draft: "Draft", paths: list[Path], kinds: list[type]) -> dict[type, str]:
    """Puts one reader of files in place of the devices, and returns the outputs it stands for.

    What was set on those devices applies to it.
    """
    from dermaflow.cli import graphs
    from dermaflow.nodes.session.archive import Archive
    from dermaflow.runtime import Output, Source

    taken_out = graphs.take_out_live_nodes(draft)
    draft.add("files", {"type": "session.archive", "paths": paths}, "analyze")
    # Of two cameras the first gets the pictures, so each is scored once.
    feeds: dict[type, str] = {}
    for name, (cls, device) in taken_out.items():
        for port, output in cls.ports(Output).items() if issubclass(cls, Source) else ():
            if output.kind in kinds and output.kind not in feeds:
                feeds[output.kind] = f"{name}.{port}"
                device_only = cls.Config.model_fields.keys() - Archive.Config.model_fields.keys()
                shared = {key: e for key, e in device.settings.items() if key not in device_only}
                draft.nodes["files"].settings |= shared
    return feeds


def _kinds(files: list[Path]) -> str:
    """By suffix alone, since a name may be a patient's."""
    suffixes = Counter(path.suffix.lower() for path in files)
    usual = [each for each, _ in suffixes.most_common(6) if re.fullmatch(r"\.[a-z]\w{0,3}", each)]
    return f"{len(files)} file(s) of other kinds" + (f" ({', '.join(usual)})" if usual else "")


def _why_nothing(paths: list[Path], others: list[Path]) -> str:
    if missing := [str(path) for path in paths if not path.exists()]:
        return f"no such file or folder: {', '.join(missing)}"
    nothing = f"no pictures, videos, ultrasound files or sessions in {', '.join(map(str, paths))}"
    return f"{nothing}, only {_kinds(others)}" if others else nothing
