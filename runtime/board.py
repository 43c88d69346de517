"""Counters in shared memory: what each process does, for the supervisor to see at no cost to it."""

import ctypes
import time
from bisect import bisect_left
from pathlib import Path
from typing import Self, get_args

from dermaflow.protocols.links import Tally
from dermaflow.protocols.messages import Status
from dermaflow.protocols.pool import map_file

STATUSES: tuple[Status, ...] = get_args(Status)
BOUNDS_S = (
    *(0.0005, 0.001, 0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05),
    *(0.075, 0.1, 0.15, 0.25, 0.5, 1.0, 2.5, 10.0),
)


class Histogram(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_int64 * (len(BOUNDS_S) + 1)), ("total_s", ctypes.c_double))

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += seconds

    @property
    def mean_s(self) -> float | None:
        count: int = sum(self.counts)
        return float(self.total_s) / count if count else None


class Vitals(ctypes.Structure):
    """One node's counters, which last through its restarts."""

    _fields_ = (
        ("pid", ctypes.c_int64),  # 0 while it has no process, or one that is on its way out.
        ("ready", ctypes.c_int64),
        ("finished", ctypes.c_int64),
        ("relieved", ctypes.c_int64),  # Set by the supervisor: make way for a replacement.
        ("troubled", ctypes.c_int64),
        ("waiting", ctypes.c_int64),  # Whether it is asleep until there is work.
        ("heartbeats", ctypes.c_int64),
        ("handled", ctypes.c_int64),  # Messages taken in or, by a source, sent.
        ("errors", ctypes.c_int64),  # Failures that began at this node.
        ("unmatched", ctypes.c_int64),
        ("steps", ctypes.c_int64),
        ("steps_expected", ctypes.c_int64),
        ("findings", ctypes.c_int64 * len(STATUSES)),
        ("simulated", ctypes.c_int64),  # Whether any finding was of simulated data.
        ("processing", Histogram),
        ("latency", Histogram),
    )

    def count(self, began: float) -> None:
        """One more message, begun at that reading of `perf_counter`."""
        self.handled += 1
        self.processing.observe(time.perf_counter() - began)


class Board:
    def __init__(self, folder: Path, nodes: int, links: int) -> None:
        self._shared = _layout(nodes, links).from_buffer(map_file(folder / "board"))
        self.clock_shift_ns = ctypes.c_int64.from_buffer(self._shared)
        self.vitals: list[Vitals] = list(self._shared.vitals)
        self.tallies: list[Tally] = list(self._shared.tallies)

    @classmethod
    def create(cls, folder: Path, nodes: int, links: int) -> Self:
        (folder / "board").write_bytes(bytes(_layout(nodes, links)()))
        return cls(folder, nodes, links)

    @property
    def stopping(self) -> bool:
        """Whether sources are to end their streams."""
        return bool(self._shared.stopping)

    def stop(self) -> None:
        self._shared.stopping = 1


def _layout(nodes: int, links: int) -> type[ctypes.Structure]:
    class Layout(ctypes.Structure):
        _fields_ = (
            ("clock_shift_ns", ctypes.c_int64),
            ("stopping", ctypes.c_int64),
            ("vitals", Vitals * nodes),
            ("tallies", Tally * links),
        )

    return Layout
