import os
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

    from dermaflow.cli import graphs
    from dermaflow.cli.bookmark import Bookmark
    from dermaflow.cli.execute import default_out, execute
    from dermaflow.nodes.session.archive import Archive, survey
    from dermaflow.protocols import Frame, Scan
    from dermaflow.runtime.graph import Graph
    from dermaflow.runtime.node import printable

    def build(ports: dict[type, str], done: frozenset[str]) -> Graph:
        draft = graphs.read_graph(graph)
        draft.keep_simulators = True
        graphs.adjust(draft, profile, None, pictures)
        _set_defaults(draft, append=bool(done))
        _read_files(graphs.adjust(draft, None, assignments), ports, paths=paths, done=done)
        return Graph(draft, live=False)

    out = out or default_out()
    everything = build({Frame: "files.frames", Scan: "files.scans"}, frozenset())
    config = everything.nodes["files"].config
    assert isinstance(config, Archive.Config)
    files = survey(config, out)
    if not any(path.exists() for path in files):
        raise ValueError(_why_nothing(paths))

    read = {link.output for link in everything.links if link.sender == "files"}
    for modality, port in {"dermoscopy": "frames", "ultrasound": "scans"}.items():
        if port not in read and (left_out := [path for path in files if files[path] == modality]):
            raise ValueError(f"this graph has no nodes for {modality}, which {left_out[0]} needs")

    bookmark = Bookmark(out, everything.as_written())
    done, had_errors = bookmark.resume()
    if done:
        echo(f"Going on after the {len(done)} files that are done.")
    if ray:
        from dermaflow.cli.cluster import analyze_on_cluster

        arguments = ["--graph", graph, *["--pictures"] * pictures]
        arguments += [f"--profile={each}" for each in profile or []]
        # Each batch is given one core.
        arguments += [f"--set={name}.threads=1" for name in everything.nodes if name != "files"]
        arguments += [f"--set={each}" for each in assignments or []]
        left = [path for path in files if printable(path) not in done]
        finished, flawless = True, analyze_on_cluster(ray, left, arguments, out)
    else:
        # Only the branches that have work are started.
        contents, ports = set(files.values()), dict[type, str]()
        if contents - {"ultrasound"}:
            ports[Frame] = "files.frames"
        if contents & {"ultrasound", "session"}:
            ports[Scan] = "files.scans"
        outcome = execute(build(ports, done), out, metrics_port=metrics_port)
        finished, flawless = outcome.succeeded and not outcome.interrupted, not outcome.errors
    if finished:
        bookmark.finish()
    raise Exit(0 if finished and flawless and not had_errors else 1)


def _set_defaults(draft: "Draft", append: bool) -> None:
    from dermaflow.runtime.draft import Entry

    defaults: dict[str, dict[str, object]] = {
        "dermoscopy.detector": {"tier": "capture", "threads": min(os.cpu_count() or 1, 8)},
        "sinks.pictures": {"every_s": 0},
        "sinks.results": {"append": append},
    }
    for node in draft.nodes.values():
        for key, value in defaults.get(str(node.type and node.type.value), {}).items():
            node.settings.setdefault(key, Entry(value, "analyze"))


def _read_files(draft: "Draft", ports: dict[type, str], **settings: object) -> None:
    """Puts one reader of files in place of the devices. What was set on them applies to it."""
    from dermaflow.cli import graphs
    from dermaflow.nodes.session.archive import Archive
    from dermaflow.runtime import Output, Source

    taken_out = graphs.take_out_live_nodes(draft)
    draft.add("files", {"type": "session.archive", **settings}, "analyze")
    unclaimed = dict(ports)  # Of two cameras the first gets the pictures, so each is scored once.
    for name, (cls, device) in taken_out.items():
        for port, output in cls.ports(Output).items() if issubclass(cls, Source) else ():
            if feed := unclaimed.pop(output.kind, None):
                graphs.rewire(draft, {f"{name}.{port}": feed})
                device_only = cls.Config.model_fields.keys() - Archive.Config.model_fields.keys()
                shared = {key: e for key, e in device.settings.items() if key not in device_only}
                draft.nodes["files"].settings |= shared


def _why_nothing(paths: list[Path]) -> str:
    if missing := [str(path) for path in paths if not path.exists()]:
        return f"no such file or folder: {', '.join(missing)}"
    return f"no pictures, videos, ultrasound files or sessions in {', '.join(map(str, paths))}"
