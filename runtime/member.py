"""What the supervisor knows of one node, and of the process that runs it at the moment."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Literal, TypeVar

import psutil

from dermaflow.runtime.board import Vitals
from dermaflow.runtime.graph import NodeSpec

State = Literal["starting", "running", "troubled", "restarting", "finished", "failed"]
T = TypeVar("T")


@dataclass
class Member:
    number: int
    spec: NodeSpec
    vitals: Vitals
    process: BaseProcess | None = None
    outcome: State | None = None
    restarts: int = 0
    failures: int = 0
    restart_at: float = 0.0
    ready_s: float = 0.0
    silent_s: float = 0.0
    heartbeats: int = 0
    in_swap: bool = False
    """While true, the swap decides what follows an exit."""
    last_words: str = ""

    @property
    def state(self) -> State:
        if self.outcome:
            return self.outcome
        if self.process is None:
            return "restarting"
        if not self.vitals.ready:
            return "starting"
        return "troubled" if self.vitals.troubled else "running"

    @property
    def is_up(self) -> bool:
        return self.state in ("running", "troubled")

    @property
    def is_suspended(self) -> bool:
        return self._ask(psutil.Process.status) == psutil.STATUS_STOPPED

    @property
    def cpu_s(self) -> float | None:
        return self._ask(lambda process: sum(process.cpu_times()[:2]))

    @property
    def memory_bytes(self) -> int | None:
        return self._ask(lambda process: process.memory_info().rss)

    def _ask(self, question: Callable[[psutil.Process], T]) -> T | None:
        # The process may die, or be closed by another thread, at any moment.
        with suppress(psutil.Error, ValueError):
            if running := self.process:
                return question(psutil.Process(running.pid))
        return None
