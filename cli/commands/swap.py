from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, echo

from dermaflow.cli import options


def swap(
    node: Annotated[
        str | None, Argument(metavar="[NODE]", help="Replace this node even if it is unchanged.")
    ] = None,
    profile: options.Profiles = None,
    assignments: options.Assignments = None,
    pid: options.Pid = None,
) -> None:
    """Replace or reconfigure nodes of the running graph, while the others go on.

    The graph's files, and those of its own nodes, are read again, with these options on top. A node
    that differs is replaced. If the new one fails, the old one runs on.

    \b
    dermaflow swap
    dermaflow swap --set detector.model=my-model
    dermaflow swap --set camera.type=camera.opencv --set camera.source=Dino-Lite
    """
    from dermaflow.runtime.control import Request, ask

    request = Request(
        verb="swap",
        name=node,
        profiles=tuple(profile or ()),
        assignments=tuple(assignments or ()),
        folder=Path.cwd(),
    )
    reply = ask(request, pid)
    echo(reply.text, err=reply.status != 0)
    raise Exit(reply.status)
