from pathlib import Path
from typing import Annotated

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
    from dermaflow.runtime.forkserver import start_server

    start_server()

    from dermaflow.cli import graphs
    from dermaflow.cli.execute import execute
    from dermaflow.runtime.graph import Graph

    # The recorder's own settings have to wait until it is there.
    later = [text for text in assignments or [] if record and text.startswith("recorder.")]
    now = [text for text in assignments or [] if text not in later]
    draft = graphs.adjust(graphs.read_graph(graph), profile, now, pictures)
    if record:
        graphs.add_recorder(draft, record, later)
    outcome = execute(Graph(draft), out, duration_s=duration, metrics_port=metrics_port)
    raise Exit(0 if outcome.succeeded else 1)
