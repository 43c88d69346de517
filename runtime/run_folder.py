"""The private folder that holds a run's sockets and shared memory, and nothing that must last."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX, SUFFIX = "dermaflow-", ".shm"
MOST_BASE_BYTES = 65
LEAST_FREE_BYTES = 1 << 20
"""For counters and the journal. Frames can do without: they go through the sockets."""


def base_folder() -> Path:
    """Memory-backed where the system has such a place; short, as a socket's path must be."""
    default = "/dev/shm" if Path("/dev/shm").is_dir() else tempfile.gettempdir()
    return Path(os.environ.get("DERMAFLOW_RUN_DIR", default)).absolute()


@contextmanager
def run_folder() -> Iterator[Path]:
    """A new folder, locked while in use. Those that killed supervisors left are swept first."""
    base = base_folder()
    if len(os.fsencode(base)) > MOST_BASE_BYTES:
        raise ValueError(f"{base} is too long for a socket's path: set a shorter DERMAFLOW_RUN_DIR")
    for abandoned in base.glob(f"{PREFIX}*{SUFFIX}"):
        with suppress(OSError), _locked(abandoned):
            shutil.rmtree(abandoned)
    if shutil.disk_usage(base).free < LEAST_FREE_BYTES:
        raise OSError(
            f"{base} is full: make room there, or set DERMAFLOW_RUN_DIR to another folder"
        )
    with ExitStack() as stack:
        while True:
            folder = Path(tempfile.mkdtemp(SUFFIX, PREFIX, base))
            # A graph that starts at the same moment may sweep it before it is locked.
            with suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(_locked(folder))
                if folder.is_dir():
                    break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
