"""What all the nodes of one run share: its folders, its graph and its clock."""

import ctypes
import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dermaflow.protocols.disk import replace_whole


def _steady_ns() -> int:
    """Never set, and still counting while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return time.monotonic_ns()


@dataclass(frozen=True)
class Run:
    out: Path
    """The folder for results."""
    live: bool = True
    """False under `replay` and `analyze`, where nothing is dropped and the order is fixed."""
    graph: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    """The run's private folder, which is gone when the run ends."""
    epoch_ns: int = field(default_factory=lambda: time.time_ns() - _steady_ns())
    shift_ns: ctypes.c_int64 = field(default_factory=ctypes.c_int64)
    """Shared by a host's nodes: what brings its clock into line with the first host's."""

    @property
    def journal(self) -> Path | None:
        return self.folder and self.folder / "journal"

    def set_graph(self, graph: dict[str, Any]) -> None:
        if self.folder:
            replace_whole(self.folder / "graph", json.dumps(graph).encode(), durable=False)

    def graph_now(self) -> dict[str, Any]:
        """`graph`, with any swaps that have been made since the start."""
        if self.folder and (swapped := self.folder / "graph").exists():
            return dict(json.loads(swapped.read_text()))
        return self.graph

    def now_ns(self) -> int:
        """Wall-clock time that keeps its pace when the system clock is set."""
        return self.own_ns() + self.shift_ns.value

    def own_ns(self) -> int:
        return self.epoch_ns + _steady_ns()
