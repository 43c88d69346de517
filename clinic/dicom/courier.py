"""Empties an outbox from a thread of its own, so that nobody else waits for the network."""

import time
from logging import Logger
from queue import Empty, SimpleQueue
from threading import Thread

from dermaflow.clinic.dicom.outbox import Outbox, RefusedError
from dermaflow.clinic.peer import Peer

REFUSED_FACTOR = 10
"""An exam that was refused waits this many times longer than for an archive that is down."""


class Courier:
    def __init__(self, outbox: Outbox, peer: Peer, retry_s: float, log: Logger) -> None:
        self._outbox, self._peer, self._retry_s = outbox, peer, retry_s
        self._log = log
        self._changed: SimpleQueue[str | None] = SimpleQueue()
        self._next_try: dict[str, float] = {}
        self._unsettled: set[str] = set()
        self._down_until = 0.0
        self._warned: set[str] = set()
        self._thread = Thread(target=self._work, name="courier", daemon=True)
        self._thread.start()

    def add(self, exam: str) -> None:
        """The exam is in the queue on disk when this returns."""
        self._outbox.add(exam)
        self._changed.put(exam)

    def stop(self, grace_s: float) -> tuple[list[str], list[str]]:
        """Returns the exams that are still to be sent, and those that never settled."""
        self._changed.put(None)
        self._thread.join(grace_s)
        return sorted(self._next_try.copy()), sorted(self._unsettled.copy())

    def _work(self) -> None:
        self._next_try = dict.fromkeys(self._outbox.exams(), 0.0)
        while True:
            for exam in list(self._next_try):
                if self._next_try[exam] <= time.monotonic():
                    self._try(exam)
            due = min(self._next_try.values(), default=time.monotonic() + self._retry_s)
            try:
                changed = self._changed.get(timeout=max(0, due - time.monotonic()))
            except Empty:
                continue
            if changed is None:
                return
            self._next_try[changed] = 0

    def _try(self, exam: str) -> None:
        try:
            state = self._outbox.state(exam)
            if state == "due":
                self._deliver(exam)
                return
        except ConnectionError as error:
            self._next_try[exam] = self._down_until = time.monotonic() + self._retry_s
            self._warn_once(f"exams stay queued: {error}")
        except Exception as error:  # One bad exam must not end the thread, and hold up the rest.
            self._next_try[exam] = time.monotonic() + REFUSED_FACTOR * self._retry_s
            self._warn_once(f"exam {exam} stays queued: {_without_data(error)}")
        else:
            del self._next_try[exam]
            (self._unsettled.add if state == "unsettled" else self._unsettled.discard)(exam)

    def _deliver(self, exam: str) -> None:
        if time.monotonic() < self._down_until:
            self._next_try[exam] = self._down_until
        elif self._outbox.deliver(exam, self._peer):
            del self._next_try[exam]
            self._unsettled.discard(exam)
            self._warned.clear()
            self._log.info("sent exam %s to %s", exam, self._peer)

    def _warn_once(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            self._log.warning(problem)


def _without_data(error: Exception) -> str:
    """A library's message may quote the value that it dislikes, such as a name."""
    if isinstance(error, RefusedError):
        return str(error)
    return f"{type(error).__name__}; `dermaflow report --dicom` on it shows the cause"
