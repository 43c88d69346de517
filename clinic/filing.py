"""Writes one exam's session, and keeps its summary in step."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dermaflow.clinic import exams
from dermaflow.clinic.backlog import Backlog, must_be_kept
from dermaflow.clinic.encoding import as_delivered, as_sent
from dermaflow.clinic.records import ExamRecord, read_findings, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.protocols import Finding, Frame, Message, Origin, Scan, disk
from dermaflow.protocols.exams import Amendment, Change, DeleteExam, Exam, ExamState, Verdict
from dermaflow.protocols.messages import Event
from dermaflow.protocols.session import Session, SessionError, SessionWriter
from dermaflow.protocols.session.layout import EVENTS, Manifest
from dermaflow.protocols.session.part import Entry

PART_BYTES = 4 * 10**9


class ExamFile:
    """The summary is what confirms a thing to the operator, so it only follows a sync.

    The start, each capture and each amendment is a sealed part. States, commands, findings and
    verdicts go to a running part that is synced after each, and footage to another, so that none of
    them waits for it. What the disk does not take waits in `backlog`, for `catch_up`.
    """

    def __init__(
        self,
        store: ExamStore,
        exam: str,
        streams: dict[str, str],
        graph: dict[str, Any],
        news: Callable[[], list[Event]],
        backlog: Backlog | None = None,
    ) -> None:
        self.backlog = Backlog(None, "keeper", time.time_ns) if backlog is None else backlog
        self.problem: str | None = None
        """The system's words for why the last write failed."""
        self._store = store
        self._id = exam
        self._news = news
        self._path = store.session_path(exam)
        self._manifest = Manifest(id=exam, streams=streams, graph=graph)
        self._state: tuple[str, ExamState] | None = None
        self._state_ns = 0
        self._exam: Exam | None = None
        self._verdicts: dict[int, Verdict] = {}
        self._findings: dict[int, Finding] = {}
        self._saved: set[int] = set()
        self._noted: set[str] = set()
        self._written: set[tuple[int, int]] = set()
        self._summary_is_due = False
        if self._path.exists():
            self._resume()
        writer = partial(SessionWriter, self._path, self._manifest, resume=True)
        self._ledger = writer(written=self._written)
        self._footage = writer(written=self._written, part_bytes=PART_BYTES)

    @property
    def is_behind(self) -> bool:
        return bool(self.backlog) or self._summary_is_due

    def keep(self, stream: str, message: Message) -> bool:
        """Returns whether the exam's summary has changed, as does `catch_up`."""
        if must_be_kept(message):
            self.backlog.hold(stream, message)
            return self.catch_up()
        if self._store.is_deleted(self._id):
            return False
        if not (self.problem or self.is_behind):
            with self._minding_the_disk():
                self._footage.write(stream, as_delivered(message))
                return False
        self.backlog.miss(stream, 1)
        return False

    def catch_up(self) -> bool:
        self.problem = None
        with self._minding_the_disk():
            self.backlog.write_messages(self._write)
        with self._minding_the_disk():
            return self._summarise()
        return False

    def amend(self, amendment: Amendment, stream: str, origin: Origin) -> None:
        if self._exam is None or self._store.is_deleted(self._id):
            raise exams.Refusal("There is no such exam.")
        if isinstance(amendment, DeleteExam):
            with suppress(OSError):
                self.close()
            change = Change(by=amendment.by, time_ns=origin.time_ns, what="Deleted the exam")
            self._store.delete(self._id, change)
            self._summary_is_due = False
            return
        if self.backlog:
            raise exams.Refusal("The disk is full. Make room, then try again.")
        amended = exams.amend(self._exam, amendment, origin.time_ns)
        # The latest state stands, and this one must, even if the clock has been set back since.
        self._state_ns = max(origin.time_ns, self._state_ns + 1)
        origin = origin.model_copy(update={"time_ns": self._state_ns})
        try:
            self._seal((stream, ExamState(origin=origin, exam=amended)))
        except OSError as error:
            raise exams.Refusal(f"Not saved: {error.strerror}.") from error
        self._exam, self._summary_is_due = amended, True
        self.catch_up()

    def note_events(self) -> None:
        """Puts on record what was missed, what the nodes are, and what befell them in this exam."""
        if self._exam and not self._store.is_deleted(self._id):
            self.backlog.remark(each for each in self._news() if self._concerns(each, self._exam))
            with self._minding_the_disk():
                self.backlog.write_events(self._ledger.note)

    def close(self) -> None:
        """Whatever is still in the backlog is lost, and counted as such."""
        gaps = self.backlog.give_up()
        try:
            self._footage.close()
        finally:
            self._ledger.close(gaps if self._path.exists() else [])

    def _resume(self) -> None:
        """From the session, since a kill may have come between it and the summary."""
        with Session(self._path) as session:
            self._manifest = session.manifest
            self._noted = {event.model_dump_json() for event in session.events}
            self._written = session.last_rows()
            for last in session.select(session.streams_of(ExamState))[-1:]:
                self._state_ns = session.entry(last).time_ns
            for path in [*(p.path for p in session.parts if not p.ending), self._path.parent]:
                disk.sync(path)
            try:
                session.require_whole()
                [record] = read_records(session)
                self._findings = read_findings(session, record.exam.captures)
            except ValueError:  # The summary may still know what the session has lost.
                record = self._store.record(self._id)
            self._saved = {*record.saved, *_unlisted_captures(session, record.exam)}
        self._exam, self._verdicts = record.exam, dict(record.verdicts)
        self._summary_is_due = record != self._store.summary(self._id)

    def _write(self, stream: str, message: Message) -> None:
        subject = message.origin.subject
        if self._store.is_deleted(self._id):
            return
        if isinstance(message, Frame | Scan) and subject and subject.capture:
            if subject.capture not in self._saved:
                self._seal((stream, message), *([self._state] if self._state else []))
            self._saved.add(subject.capture)
        elif self._path.exists():
            self._ledger.write(stream, as_delivered(message))
            self._ledger.sync()
        else:
            self._seal((stream, message))
        if isinstance(message, ExamState):
            self._state, self._exam = (stream, message), message.exam
            self._state_ns = message.origin.time_ns
        elif isinstance(message, Verdict) and subject and subject.lesion:
            self._verdicts[subject.lesion] = message
        elif isinstance(message, Finding) and subject and subject.capture:
            self._findings[subject.capture] = message
        self._summary_is_due |= bool(self._exam) and isinstance(
            message, ExamState | Finding | Frame | Scan
        )

    def _seal(self, *messages: tuple[str, Message]) -> None:
        if not self._path.exists():
            disk.make_folder(self._path.parent)
        with SessionWriter(self._path, self._manifest, resume=True, sealed=True) as part:
            for stream, message in messages:
                part.write(stream, as_delivered(message))

    def _summarise(self) -> bool:
        if not (self._summary_is_due and self._exam):
            return False
        # A capture may overtake the state that lists it, and would be of no use without that.
        saved = tuple(sorted(self._saved & {capture.number for capture in self._exam.captures}))
        record = ExamRecord(exam=self._exam, verdicts=self._verdicts, saved=saved)
        self._store.save_summary(record.with_referrals(lambda _: self._findings))
        self._summary_is_due = False
        return True

    def _concerns(self, event: Event, exam: Exam) -> bool:
        during = exam.started_ns <= event.time_ns <= (exam.ended_ns or event.time_ns)
        is_wanted = event.kind == "facts" or (during and event.kind != "info")
        return is_wanted and event.model_dump_json() not in self._noted

    @contextmanager
    def _minding_the_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = error.strerror or str(error)


def _unlisted_captures(session: Session, exam: Exam) -> Iterator[int]:
    """Those that were sealed ahead of their state. Each is the first row of its part."""
    listed = {capture.origin.time_ns for capture in exam.captures}
    for entry in (Entry(part, 0) for part in session.parts if len(part.rows)):
        with suppress(SessionError):
            if entry.stream != EVENTS and entry.time_ns not in listed:
                message = as_sent(entry.message())
                subject = message.origin.subject
                if isinstance(message, Frame | Scan) and subject and subject.capture:
                    yield subject.capture
