"""What the supervisor knows of one node, and of the process that runs it at the moment."""

import signal
from dataclasses import dataclass
from typing import Literal

import psutil

from dermaflow.runtime.board import Vitals
from dermaflow.runtime.child import UNKNOWN, Child
from dermaflow.runtime.graph import NodeSpec

State = Literal["starting", "running", "troubled", "restarting", "finished", "failed"]

HEALTHY_AFTER_S = 5.0
"""A node that has been ready for this long has its earlier failures forgiven."""
PROVEN_AFTER_MESSAGES = 3
SUSPENDED_TIMEOUT_S = 0.4
SLOW_TIMEOUT_S = 300.0
"""The least time allowed for starting, and for one message when the run is not live."""


@dataclass
class Member:
    number: int
    spec: NodeSpec
    vitals: Vitals
    process: Child | None = None
    outcome: State | None = None
    restarts: int = 0
    failures: int = 0
    restart_at: float = 0.0
    ready_s: float = 0.0
    silent_s: float = 0.0
    suspended_since_s: float | None = None
    """The reading of `silent_s` at which it was first seen to be suspended."""
    heartbeats: int = 0
    timed_out: bool = False
    done_before: int = 0
    """Messages that its earlier processes got through."""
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
    def cpu_s(self) -> float | None:
        child = self.process
        return child.ask(lambda process: sum(process.cpu_times()[:2])) if child else None

    @property
    def memory_bytes(self) -> int | None:
        child = self.process
        return child.ask(lambda process: process.memory_info().rss) if child else None

    def begin_life(self) -> None:
        self.vitals.ready = self.vitals.troubled = self.vitals.waiting = self.vitals.finished = 0
        self.ready_s = self.silent_s = 0.0
        self.suspended_since_s, self.timed_out, self.done_before = None, False, self._done

    def listen(self, elapsed_s: float, live: bool) -> str | None:
        """Why the process should be killed, if it should."""
        if self.vitals.heartbeats != self.heartbeats:
            self.heartbeats, self.ready_s = self.vitals.heartbeats, self.ready_s + elapsed_s
            self.silent_s, self.suspended_since_s = 0.0, None
            return None
        self.silent_s += elapsed_s
        if live and self._stays_suspended():
            return "is suspended"
        timeout_s = self.spec.config.timeout_s
        if not (live and self.vitals.ready):
            timeout_s = max(timeout_s, SLOW_TIMEOUT_S)
        if self.silent_s <= timeout_s:
            return None
        self.timed_out = True
        silent_s, self.silent_s = self.silent_s, 0.0
        return f"no heartbeat for {silent_s:.1f} s"

    def count_failure(self, status: int) -> None:
        """A node that was struck down while idle, or after doing its work, is not to blame."""
        struck = status in (-signal.SIGKILL, UNKNOWN) and not self.timed_out
        proven = self.vitals.waiting or self._done - self.done_before >= PROVEN_AFTER_MESSAGES
        forgiven = (struck and proven) or self.ready_s > HEALTHY_AFTER_S
        self.failures = 1 if forgiven else self.failures + 1

    @property
    def _done(self) -> int:
        return int(self.vitals.handled - self.vitals.errors)

    def _stays_suspended(self) -> bool:
        """The system tells a stopped process from a slow one, so this need not wait long."""
        if not self.process or self.process.ask(psutil.Process.status) != psutil.STATUS_STOPPED:
            self.suspended_since_s = None
            return False
        if self.suspended_since_s is None:
            self.suspended_since_s = self.silent_s
        return self.silent_s - self.suspended_since_s > SUSPENDED_TIMEOUT_S
