from typer import Exit, echo

from dermaflow.cli import options


def doctor(
    graph: options.GraphName = "default",
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
) -> None:
    """Try this machine against a graph, and say how to fix what is wrong.

    It takes a frame from each device, loads each model, and checks shared memory, the disks and the
    ports. Give it the options that you give `run`, while no graph is using the devices.

    \b
    dermaflow doctor --profile usb --profile probe-igtlink
    """
    from dermaflow.cli import graphs
    from dermaflow.cli.checkup import check_up
    from dermaflow.cli.execute import default_out

    draft = graphs.adjust(graphs.read_graph(graph), profile, assignments)
    sound = True
    for check in check_up(draft, out or default_out()):
        echo(f"{check.grade:<5} {check.subject}: {check.found}")
        if check.grade != "ok":
            echo(f"      Fix: {check.fix}")
        sound &= check.grade != "FAIL"
    raise Exit(0 if sound else 1)
