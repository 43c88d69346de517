"""Runs a graph in a terminal: the status while it runs, and the summary after."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rich.console import Console

from dermaflow.cli.status import StatusDisplay, summary
from dermaflow.runtime.graph import Graph
from dermaflow.runtime.places import recordings_folder
from dermaflow.runtime.supervisor import supervised


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    """Every node finished, and there was no alarm."""
    complete: bool
    """Besides that, no frame gave an error and nobody interrupted."""


def default_out() -> Path:
    return recordings_folder() / f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"


def execute(
    graph: Graph,
    out: Path | None,
    *,
    duration_s: float | None = None,
    metrics_port: int | None = None,
) -> Outcome:
    out = out or default_out()
    console = Console(highlight=False, markup=False)
    with supervised(graph, out) as supervisor, ExitStack() as stack:
        if graph.live or metrics_port is not None:
            from dermaflow.runtime.metrics import serve_metrics

            console.print(
                f"Metrics: {stack.enter_context(serve_metrics(supervisor, metrics_port))}"
            )
        display = stack.enter_context(StatusDisplay(supervisor, console))
        supervisor.supervise(display.update, duration_s)
    console.print(summary(supervisor))
    for label, path in _products(graph, out).items():
        console.print(f"{label}: {path}", soft_wrap=True)
    flawless = not supervisor.interruptions and not supervisor.errors
    return Outcome(supervisor.succeeded, supervisor.succeeded and flawless)


def _products(graph: Graph, out: Path) -> dict[str, Path]:
    made = {}
    for name, spec in graph.nodes.items():
        for path in (out / f"{name}.jsonl", out / name):
            if path.exists() and not spec.outputs:
                made[name.capitalize()] = path
        if spec.type_name == "session.recorder":
            made["Session"] = spec.settings["path"]
    return made
