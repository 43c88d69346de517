"""An exam with its verdicts, and how to find both, with the captures, in a session."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from dermaflow.clinic.encoding import as_sent
from dermaflow.protocols import Finding, Frame, Message, Record, Scan
from dermaflow.protocols.exams import Capture, Exam, ExamState, Verdict

if TYPE_CHECKING:
    from dermaflow.protocols.session import Session


class ExamRecord(Record):
    version: Literal[1] = 1
    exam: Exam
    verdicts: dict[int, Verdict] = Field(default_factory=dict)
    """By the lesion's number."""
    saved: tuple[int, ...] = ()
    """The captures that are safely on disk."""

    def verdict_on(self, lesion: int) -> Verdict | None:
        """The verdict, unless a capture has been taken or discarded since it was drawn."""
        verdict = self.verdicts.get(lesion)
        kept = {capture.number for capture in self.exam.lesions[lesion - 1].kept}
        return verdict if verdict and kept and set(verdict.considered) == kept else None

    @property
    def settled(self) -> bool:
        """Whether the exam is over, and every capture is saved and has had its say."""
        return self.exam.ended_ns is not None and all(
            self.verdict_on(site.number) and {c.number for c in site.kept} <= set(self.saved)
            for site in self.exam.lesions
            if site.kept
        )


@dataclass(frozen=True)
class Evidence:
    """One capture as it was taken, and what was made of it at the time."""

    taken: Frame | Scan
    finding: Finding | None


def read_records(session: "Session") -> list[ExamRecord]:
    """The exams in a session, as last amended. An exam's own session has one."""
    exams: dict[str, Exam] = {}
    for _, state in session.messages(session.streams_of(ExamState)):
        if isinstance(state, ExamState) and state.exam:
            exams[state.exam.id] = state.exam
    verdicts: dict[str, dict[int, Verdict]] = {name: {} for name in exams}
    for _, verdict in session.messages(session.streams_of(Verdict)):
        subject = verdict.origin.subject
        if isinstance(verdict, Verdict) and subject and subject.lesion and subject.exam in exams:
            verdicts[subject.exam][subject.lesion] = verdict
    return [
        ExamRecord(
            exam=exam,
            verdicts=verdicts[name],
            saved=tuple(c.number for c in exam.captures if _about(session, c, Frame, Scan)),
        )
        for name, exam in exams.items()
    ]


def read_evidence(session: "Session", capture: Capture) -> Evidence:
    found = [as_sent(session.entry(at).message()) for at in _about(session, capture, Message)]
    taken = next((each for each in found if isinstance(each, Frame | Scan)), None)
    if taken is None:
        raise ValueError(f"capture {capture.number} is not in the session")
    findings = [each for each in found if isinstance(each, Finding)]
    return Evidence(taken, findings[-1] if findings else None)


def _about(session: "Session", capture: Capture, *kinds: type[Message]) -> list[int]:
    streams = [name for kind in kinds for name in session.streams_of(kind)]
    candidates = session.at(capture.origin.time_ns, streams)
    return [at for at in candidates if session.entry(at).origin() == capture.origin]
