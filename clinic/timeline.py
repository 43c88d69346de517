"""Whose a frame is, going by when it was captured and never by when it arrives."""

from dermaflow.clinic.exams import in_progress
from dermaflow.protocols import Origin, Record
from dermaflow.protocols.exams import ExamState
from dermaflow.protocols.messages import Subject

REMEMBERED = 64


class Span(Record):
    from_ns: int = 0
    subject: Subject | None = None
    recording: bool = False


class Timeline(Record):
    spans: tuple[Span, ...] = ()

    def after(self, state: ExamState) -> "Timeline":
        exam = in_progress(state.exam)
        subject = exam and Subject(exam=exam.id, lesion=exam.current)
        recording = bool(exam and exam.recording)
        if (subject, recording) == (self.now.subject, self.now.recording):
            return self
        span = Span(from_ns=state.origin.time_ns, subject=subject, recording=recording)
        return Timeline(spans=(*self.spans[-REMEMBERED:], span))

    @property
    def now(self) -> Span:
        return self.spans[-1] if self.spans else Span()

    def at(self, origin: Origin) -> Span:
        return next((s for s in reversed(self.spans) if s.from_ns <= origin.time_ns), Span())

    def subject_of(self, origin: Origin) -> Subject | None:
        return origin.subject or self.at(origin).subject
