"""Writes one exam's session, and keeps its summary in step."""

import shutil
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dermaflow.clinic import exams
from dermaflow.clinic.encoding import as_delivered
from dermaflow.clinic.records import ExamRecord
from dermaflow.clinic.store import ExamStore
from dermaflow.protocols import Frame, Message, Origin, Scan, wire
from dermaflow.protocols.exams import Amendment, Change, DeleteExam, Exam, ExamState, Verdict
from dermaflow.protocols.messages import Event
from dermaflow.protocols.session import Session, SessionWriter
from dermaflow.protocols.session.layout import Manifest

PART_BYTES = 4 * 10**9
SPARE_BYTES = 8 * 10**6
"""Room is checked first, since HDF5 may crash the process once one of its writes has failed."""


class ExamFile:
    """The start, each capture and each amendment is a sealed part, which a power cut cannot harm.

    Everything else goes to a running part, which is safe from a kill. What the disk has no room for
    waits in `unsaved`, in order, for `catch_up`.
    """

    def __init__(
        self,
        store: ExamStore,
        exam: str,
        streams: dict[str, str],
        graph: dict[str, Any],
        news: Callable[[], list[Event]],
    ) -> None:
        self.unsaved: deque[tuple[str, Message]] = deque()
        self._store = store
        self._id = exam
        self._news = news
        self._path = store.session_path(exam)
        self._manifest = Manifest(id=exam, streams=streams, graph=graph)
        self._running: SessionWriter | None = None
        self._missed: Counter[str] = Counter()
        self._state: tuple[str, ExamState] | None = None
        self._exam: Exam | None = None
        self._verdicts: dict[int, Verdict] = {}
        self._saved: set[int] = set()
        self._is_new = not self._path.exists()
        if not self._is_new:
            with Session(self._path) as session:
                self._manifest = session.manifest
            with suppress(ValueError):
                record = store.record(exam)
                self._exam, self._verdicts = record.exam, dict(record.verdicts)
                self._saved = set(record.saved)

    def keep(self, stream: str, message: Message) -> bool:
        """Returns whether the exam's summary has changed, as does `catch_up`."""
        self.unsaved.append((stream, message))
        return self.catch_up()

    def catch_up(self) -> bool:
        changed = False
        while self.unsaved and self._has_room(self.unsaved[0][1]):
            changed |= self._write(*self.unsaved.popleft())
        return changed

    def amend(self, amendment: Amendment, stream: str, origin: Origin) -> None:
        if self._exam is None or self._store.is_deleted(self._id):
            raise exams.Refusal("There is no such exam.")
        if isinstance(amendment, DeleteExam):
            self.close()
            change = Change(by=amendment.by, time_ns=origin.time_ns, what="Deleted the exam")
            self._store.delete(self._id, change)
            return
        if self.unsaved or not self._has_room(amendment):
            raise exams.Refusal("The disk is full. Make room, then try again.")
        amended = exams.amend(self._exam, amendment, origin.time_ns)
        self._seal((stream, ExamState(origin=origin, exam=amended)))
        self._exam = amended
        self._summarise()

    def miss(self, stream: str, count: int) -> None:
        self._missed[stream] += count

    def note_events(self) -> None:
        """Puts on record what was missed, what the nodes are, and what befell them in this exam."""
        if self.unsaved or self._store.is_deleted(self._id) or not self._has_room():
            return
        while self._missed:
            self._running_part().note(Event.gap(time.time_ns(), "keeper", *self._missed.popitem()))
        if self._is_new and self._running and self._exam:
            for event in self._news():
                during = event.kind != "info" and event.time_ns >= self._exam.started_ns
                if during or event.kind == "facts":
                    self._running.note(event)

    def close(self) -> None:
        if self._running:
            self._running.close()
            self._running = None

    def _write(self, stream: str, message: Message) -> bool:
        subject = message.origin.subject
        if self._store.is_deleted(self._id):
            return False
        if isinstance(message, Frame | Scan) and subject and subject.capture:
            if subject.capture not in self._saved:
                self._seal((stream, message), *([self._state] if self._state else []))
            self._saved.add(subject.capture)
            return self._summarise()
        if self._path.exists():
            self._running_part().write(stream, as_delivered(message))
        else:
            self._seal((stream, message))
        if isinstance(message, ExamState):
            self._state, self._exam = (stream, message), message.exam
        elif isinstance(message, Verdict) and subject and subject.lesion:
            self._verdicts[subject.lesion] = message
        else:
            return False
        return self._summarise()

    def _has_room(self, message: Message | None = None) -> bool:
        size = sum(array.nbytes for array in wire.split(message)[1]) if message else 0
        return shutil.disk_usage(self._store.folder).free >= size + SPARE_BYTES

    def _running_part(self) -> SessionWriter:
        if self._running is None:
            self._running = SessionWriter(
                self._path, self._manifest, resume=True, part_bytes=PART_BYTES
            )
        return self._running

    def _seal(self, *messages: tuple[str, Message]) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with SessionWriter(self._path, self._manifest, resume=True, sealed=True) as part:
            for stream, message in messages:
                part.write(stream, as_delivered(message))

    def _summarise(self) -> bool:
        if self._exam:
            saved = tuple(sorted(self._saved))
            self._store.save_summary(
                ExamRecord(exam=self._exam, verdicts=self._verdicts, saved=saved)
            )
        return self._exam is not None
