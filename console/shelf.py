"""Keeps the session under review open, since playing it reads many pictures a second."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dermaflow.clinic.store import ExamStore
from dermaflow.console.footage import Footage
from dermaflow.protocols.session import Session
from dermaflow.protocols.session.layout import find_parts


class Shelf:
    """One session at a time: HDF5 would give a second opening the first one's stale index."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files = ExitStack()
        self._open: tuple[object, Footage] | None = None

    @contextmanager
    def footage(self, store: ExamStore, exam: str) -> Iterator[Footage]:
        with self._lock:
            record, path = store.record(exam), store.session_path(exam)
            stamp = record, [part.stat().st_mtime_ns for part in find_parts(path).values()]
            if not self._open or self._open[0] != stamp:
                self._close()
                self._open = stamp, Footage(self._files.enter_context(Session(path)), record.exam)
            yield self._open[1]

    def clear(self) -> None:
        """An open file keeps its disk space, even when it has been deleted."""
        with self._lock:
            self._close()

    def _close(self) -> None:
        self._open = None
        self._files.close()
