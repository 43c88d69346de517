"""Runs a graph in a terminal: the status while it runs, and the summary after."""

import os
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from io import FileIO, TextIOWrapper
from pathlib import Path
from typing import Any

from dermaflow.cli.json_log import JsonLog
from dermaflow.cli.status import StatusDisplay
from dermaflow.protocols.messages import Event
from dermaflow.runtime.graph import Graph
from dermaflow.runtime.places import recordings_folder
from dermaflow.runtime.supervisor import supervised
from dermaflow.runtime.swap import Rebuild, attending


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    """Every node finished, and there was no alarm."""
    interrupted: bool
    errors: int


class _Forgiving(FileIO):
    """Standard output. A closed terminal or pipe must not keep the graph from draining."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)

    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


def default_out() -> Path:
    return recordings_folder() / f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}"


def execute(
    graph: Graph,
    out: Path | None,
    *,
    duration_s: float | None = None,
    metrics_port: int | None = None,
    metrics_address: str = "127.0.0.1",
    json_log: bool = False,
    rebuild: Rebuild | None = None,
) -> Outcome:
    """With `rebuild`, the graph answers `swap` and `tap`."""
    out = out or default_out()
    sys.stdout = TextIOWrapper(
        _Forgiving(sys.stdout.fileno()), sys.stdout.encoding, "replace", write_through=True
    )
    with supervised(graph, out) as supervisor, ExitStack() as stack:
        display = (
            JsonLog(supervisor) if json_log else stack.enter_context(StatusDisplay(supervisor))
        )
        if graph.live or metrics_port is not None:
            from dermaflow.runtime.metrics import serve_metrics

            server = serve_metrics(supervisor, metrics_port, metrics_address)
            display.say(f"Metrics: {stack.enter_context(server)}")
        attend = stack.enter_context(attending(supervisor, rebuild)) if rebuild else None

        def each_round(events: list[Event]) -> None:
            display.update(events)
            if attend:
                attend()

        supervisor.supervise(each_round, duration_s)
    display.conclude()
    for label, path in _products(graph, out).items():
        display.say(f"{label}: {path}")
    return Outcome(supervisor.succeeded, supervisor.interruptions > 0, supervisor.errors)


def _products(graph: Graph, out: Path) -> dict[str, Path]:
    made = {}
    for name, spec in graph.nodes.items():
        for path in (out / f"{name}.jsonl", out / name):
            if path.exists() and not spec.outputs:
                made[name.capitalize()] = path
        if spec.type_name == "session.recorder":
            made["Session"] = spec.settings["path"]
    return made
