import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, echo

from dermaflow.cli import options


def replay(
    session: Annotated[Path, Argument(help="A file from `run --record`, or an exam's folder.")],
    graph: Annotated[
        str | None, Option(metavar="G", show_default="as recorded", help=options.GRAPH_HELP)
    ] = None,
    speed: Annotated[str, Option(metavar="X|max", help="A multiple of the recorded pace.")] = "1",
    from_s: Annotated[
        float, Option("--from", metavar="S", min=0, help="Seconds from the first frame.")
    ] = 0,
    to_s: Annotated[float | None, Option("--to", metavar="S", help="Where to stop.")] = None,
    loop: Annotated[bool, Option("--loop", help="Play again and again, until Ctrl-C.")] = False,
    stream: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Play only this stream, e.g. probe.scans. May be repeated."),
    ] = None,
    expect: Annotated[
        Path | None,
        Option(metavar="RESULTS", help="Compare with earlier results; exit with 1 if they differ."),
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, help="For --expect: the change allowed in a probability, or in mm.")
    ] = 0.01,
    tolerance_px: Annotated[int, Option(min=0, help="For --expect: and in a box's edge.")] = 2,
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
    duration: options.Duration = None,
    out: options.Out = None,
    pictures: options.Pictures = False,
    metrics_port: options.MetricsPort = None,
) -> None:
    """Feed a graph from a recording, in place of its devices.

    Every frame is computed and none is dropped, so two replays give the same results: change a
    node or a model, replay, and compare.

    \b
    dermaflow replay exam.h5 --speed max --out before
    dermaflow replay exam.h5 --speed max --expect before --set detector.model=my-model
    dermaflow replay exam.h5 --from 10 --to 20 --loop --stream probe.scans
    """
    if speed != "max" and not re.fullmatch(r"(?=.*[1-9])\d*\.?\d+", speed):
        raise BadParameter("give a number such as 0.5 or 4, or max", param_hint="--speed")

    from dermaflow.runtime.forkserver import start_server

    start_server()

    from dermaflow.cli import graphs
    from dermaflow.cli.execute import default_out, execute
    from dermaflow.cli.expectation import Tolerance, compare, read_results
    from dermaflow.cli.recorded_graph import read_recorded_graph, vet_files
    from dermaflow.clinic.store import session_at
    from dermaflow.protocols.session import Session
    from dermaflow.runtime.graph import Graph

    session = session_at(session)
    # Read now: the replay may be about to set this very file aside.
    out, expected = out or default_out(), read_results(expect) if expect else None
    with TemporaryDirectory(prefix="dermaflow-replay-") as scratch:
        with Session(session) as recorded:
            recorded.require_whole()
            recorded.require_streams(stream)
            names = stream or recorded.streams
            if not graph and any(event.text.startswith("swapped") for event in recorded.events):
                echo("Nodes were swapped during this recording. The replay keeps the first ones.")
            if recorded.unsound_rows:
                echo(f"{recorded.unsound_rows} torn or damaged rows are left out.")
            draft = graphs.read_graph(graph) if graph else read_recorded_graph(recorded)
            graphs.adjust(draft, profile, assignments, pictures)
            graphs.take_out_live_nodes(draft)
            for notice in vet_files(draft, recorded, Path(scratch)):
                echo(notice)
        # What the graph does not compute for itself comes from the session.
        offered = [name for name in names if name.split(".")[0] not in draft.nodes]
        streams = sorted(graphs.rewire(draft, {name: [f"replay.{name}"] for name in offered}))
        if not streams:
            raise ValueError(f"the graph reads none of {', '.join(names)}")
        played = {"speed": speed, "from_s": from_s, "to_s": to_s, "loop": loop, "streams": streams}
        draft.add("replay", {"type": "session.replay", "path": session, **played}, "replay")
        built = Graph(draft, live=False)
        outcome = execute(built, out, duration_s=duration, metrics_port=metrics_port)
    if expected is not None:
        same, report = compare(expected, read_results(out), Tolerance(tolerance, tolerance_px))
        echo(report)
        raise Exit(0 if same and outcome.succeeded else 1)
    cut_short = outcome.interrupted and not loop
    raise Exit(0 if outcome.succeeded and not (outcome.errors or cut_short) else 1)
