from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from dermaflow.cli import options


def run(
    graph: options.GraphName = "default",
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
    record: Annotated[
        Path | None,
        Option(metavar="FILE", dir_okay=False, help="Record a session to this new HDF5 file."),
    ] = None,
    duration: options.Duration = None,
    out: options.Out = None,
    pictures: options.Pictures = False,
    metrics_port: options.MetricsPort = None,
    metrics_address: Annotated[
        str, Option(metavar="IP", help="The interface for metrics, which hold no patient data.")
    ] = "127.0.0.1",
    log: Annotated[
        Literal["text", "json"], Option(help="json writes one object a line, and no tables.")
    ] = "text",
    host: Annotated[
        str | None, Option(metavar="NAME", help="Run only this one of the graph's `hosts:`.")
    ] = None,
    keys: Annotated[
        Path | None,
        Option(metavar="DIR", show_default="keys/HOST", help="This host's `dermaflow keys`."),
    ] = None,
) -> None:
    """Run a graph live, until its sources end or Ctrl-C.

    With no arguments it is the demo: a simulated dermatoscope and probe. Live, a node that falls
    behind skips to the newest frame, and every such drop is counted. Prometheus metrics are on
    port 9464, or on a free port if that is taken.

    \b
    dermaflow run
    dermaflow run --profile usb --record exam.h5
    dermaflow run --profile folder --set camera.path=photos --set camera.fps=5
    """
    if record and record.exists():
        raise ValueError(f"{record} exists, and a recording is never overwritten")

    from dermaflow.runtime.forkserver import start_server

    start_server()

    from dermaflow.cli import graphs
    from dermaflow.cli.execute import execute
    from dermaflow.runtime.control import Request
    from dermaflow.runtime.graph import Graph
    from dermaflow.runtime.hosts import part_for

    # The recorder's own settings have to wait until it is there.
    later = [text for text in assignments or [] if record and text.startswith("recorder.")]
    now = [text for text in assignments or [] if text not in later]

    def build(swaps: Sequence[Request] = ()) -> Graph:
        draft, whole = graphs.adjust(graphs.read_graph(graph), profile, now, pictures), None
        for swap in swaps:
            graphs.adjust(draft, swap.profiles, swap.assignments, folder=swap.folder)
        if host:
            draft, whole = part_for(draft, host, keys or Path("keys", host))
        if record:
            graphs.add_recorder(draft, record, later)
        built = Graph(draft)
        built.whole = whole or built
        return built

    outcome = execute(
        build(),
        out,
        duration_s=duration,
        metrics_port=metrics_port,
        metrics_address=metrics_address,
        json_log=log == "json",
        rebuild=build,
    )
    raise Exit(0 if outcome.succeeded else 1)
