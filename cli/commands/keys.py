from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def keys(
    hosts: Annotated[list[str], Argument(metavar="HOST...", help="As in the graph's `hosts:`.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for them.")] = Path("keys"),
) -> None:
    """Make the keys for a graph on several hosts.

    \b
    dermaflow keys cart server
    """
    from dermaflow.protocols.curve import make_keys
    from dermaflow.runtime.draft import NODE_NAME

    for host in hosts:
        if not NODE_NAME.fullmatch(host) or hosts.count(host) > 1:
            raise ValueError(f"{host!r}: name each host once, in letters, digits, _ and -")
    make_keys(hosts, out)
    for host in hosts:
        echo(f"Move {out / host} to {host}, and nowhere else: it holds that host's secret key.")
