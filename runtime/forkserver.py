"""The process that nodes are forked from, with the runtime imported and no socket open.

Nodes share its pages, and start or restart in milliseconds. This module is light to import, so that
a command can start the server first and read its graph meanwhile.
"""

import atexit
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver, resource_tracker

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "67108864"}
"""Or glibc gives back each frame's working arrays, and the next frame faults them in again."""


@cache
def start_server() -> None:
    os.environ.update(KEEP_FREED_MEMORY | os.environ | dict.fromkeys(THREAD_VARIABLES, "1"))
    multiprocessing.set_forkserver_preload(["dermaflow.runtime.preload"])
    # A terminal signals the whole group. Nodes inherit deafness, and are drained in order instead.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    forkserver.ensure_running()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    atexit.register(_stop_server)
    threading.Thread(target=_keep_awake, name="fork server", daemon=True).start()


def _keep_awake() -> None:
    """Suspended, either helper would hold up the supervisor. Killed, each is started again."""
    while True:
        time.sleep(0.25)
        for pid in (
            forkserver._forkserver._forkserver_pid,  # type: ignore[attr-defined]
            resource_tracker._resource_tracker._pid,  # type: ignore[attr-defined]
        ):
            with suppress(ProcessLookupError):
                if pid:
                    os.kill(pid, signal.SIGCONT)


def _stop_server() -> None:
    # Left alone, these two would outlive the program by a moment. There is no public call.
    forkserver._forkserver._stop()  # type: ignore[attr-defined]
    resource_tracker._resource_tracker._stop()  # type: ignore[attr-defined]
