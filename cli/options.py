"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

GRAPH_HELP = "A graph's YAML file, or the name of a shipped one."

GraphName = Annotated[str, Argument(metavar="[GRAPH]", help=GRAPH_HELP)]
Profiles = Annotated[
    list[str] | None,
    Option(
        "--profile",
        "-p",
        metavar="NAME|FILE",
        help="Replaces nodes of the graph, usually its devices. May be repeated.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        "-s",
        metavar="NODE.KEY=VALUE",
        help="Changes one setting; `dermaflow nodes` lists them. NODE=null removes a node.",
    ),
]
Out = Annotated[
    Path | None,
    Option(
        "--out",
        "-o",
        metavar="DIR",
        file_okay=False,
        show_default="recordings/DATE-TIME",
        help="The folder for results.jsonl. Earlier results there are kept, as results.1.jsonl.",
    ),
]
Pictures = Annotated[
    bool, Option("--pictures", help="Also save frames with their findings drawn on them.")
]
Duration = Annotated[
    float | None,
    Option(metavar="S", min=0.001, help="Stop this many seconds after every node has started."),
]
Pid = Annotated[
    int | None, Option(metavar="N", help="The `dermaflow run` process, if several are running.")
]
MetricsPort = Annotated[
    int | None,
    Option(metavar="N", min=0, max=65535, help="The loopback port for Prometheus; 0 takes any."),
]
