"""A node's process as the supervisor sees it, whatever becomes of the server that forked it."""

import multiprocessing
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psutil

from dermaflow.runtime.forkserver import start_server

UNKNOWN = 255
"""The status that `multiprocessing` gives a process, dead or alive, once its server is gone."""

T = TypeVar("T")


class Child:
    """One that could not be forked looks like one that has died."""

    def __init__(self, target: Callable[..., object], *args: Any) -> None:
        start_server()
        self._forked = multiprocessing.get_context("forkserver").Process(target=target, args=args)
        self._process: psutil.Process | None = None
        with suppress(OSError, EOFError, psutil.NoSuchProcess):
            self._forked.start()
            self._process = psutil.Process(self._forked.pid)
        self.pid = self._forked.pid or 0

    @property
    def status(self) -> int | None:
        """None while it lives, and a signal's number negated."""
        status = self._forked.exitcode if self.pid else UNKNOWN
        return None if status == UNKNOWN and self._lives() else status

    @property
    def sentinels(self) -> list[int]:
        """What becomes readable when it ends, if anything will."""
        return [] if self._forked.exitcode == UNKNOWN or not self.pid else [self._forked.sentinel]

    def ask(self, question: Callable[[psutil.Process], T]) -> T | None:
        with suppress(psutil.Error):
            if self._process and self._process.is_running():
                return question(self._process)
        return None

    def kill(self) -> None:
        self.ask(psutil.Process.kill)

    def end(self) -> None:
        """Kills it if need be, and frees its descriptors."""
        self.kill()
        while self.status is None:
            time.sleep(0.001)
        self._forked.close()

    def _lives(self) -> bool:
        return self.ask(psutil.Process.status) not in (None, psutil.STATUS_ZOMBIE)


def cause_of(status: int) -> str:
    names = {-number: number.name for number in signal.Signals}
    if status < 0:
        return f"was killed by {names.get(status, f'signal {-status}')}"
    return "died" if status == UNKNOWN else "crashed"
