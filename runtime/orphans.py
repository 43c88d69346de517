"""What the nodes do when their supervisor is killed: drain for a moment, and leave nothing."""

import multiprocessing
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from dermaflow.runtime.board import Board

GRACE_S = 2.0


class Orphanage(threading.Thread):
    """Each node has one, and each sees to all: a stopped or hung node cannot see to itself."""

    def __init__(self, board: Board, folder: Path) -> None:
        super().__init__(name="orphanage", daemon=True)
        self._board = board
        self._folder = folder
        self._supervisor = multiprocessing.parent_process()

    def run(self) -> None:
        if not self._supervisor:
            return
        self._supervisor.join()
        self._board.stop()
        others = []
        for pid in {vitals.pid for vitals in self._board.vitals} - {0, os.getpid()}:
            with suppress(psutil.Error):
                others.append(other := psutil.Process(pid))
                other.resume()
        deadline = time.monotonic() + GRACE_S
        while time.monotonic() < deadline and any(vitals.pid for vitals in self._board.vitals):
            time.sleep(0.02)
        shutil.rmtree(self._folder, ignore_errors=True)
        unfinished = {vitals.pid for vitals in self._board.vitals}
        for other in others:
            with suppress(psutil.Error):
                if other.pid in unfinished:
                    other.kill()
        os._exit(1)

    def wait_if_orphaned(self) -> None:
        if self._supervisor and not self._supervisor.is_alive():
            self.join()
