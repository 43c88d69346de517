"""An exam with its verdicts, and how to find both, with the captures, in a session."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field

from dermaflow.clinic.encoding import as_sent
from dermaflow.clinic.verdict import conclude
from dermaflow.protocols import Detection, Finding, Frame, Message, Record, Scan, Sonogram
from dermaflow.protocols.exams import Capture, Exam, ExamState, Site, Verdict
from dermaflow.protocols.messages import Subject

if TYPE_CHECKING:
    from dermaflow.protocols.session import Session

MOST_COORDINATES = 20_000


class ExamRecord(Record):
    version: Annotated[Literal[1, 2], AfterValidator(lambda _: 2)] = 2
    """Version 1 lacks only a capture's `sweep`, and so is read as version 2."""
    exam: Exam
    verdicts: dict[int, Verdict] = Field(default_factory=dict)
    """By the lesion's number."""
    saved: tuple[int, ...] = ()
    """The captures that are safely on disk."""

    def verdict_on(self, lesion: int) -> Verdict | None:
        """The verdict, unless a capture has been taken or discarded since it was drawn.

        One capture that says refer is enough, so no further capture can withdraw a referral.
        """
        verdict, site = self.verdicts.get(lesion), self.exam.lesions[lesion - 1]
        if verdict and verdict.refer and set(verdict.considered) <= _numbers(site):
            return verdict
        return verdict if self._is_scored(site) else None

    def unscored(self, site: Site) -> list[int]:
        """The captures that have had no say in a verdict."""
        verdict = self.verdicts.get(site.number)
        return sorted(_numbers(site) - set(verdict.considered if verdict else ()))

    @property
    def settled(self) -> bool:
        """Whether the exam is over, and every capture is saved and has had its say."""
        return self.exam.ended_ns is not None and all(
            self._is_scored(site) and _numbers(site) <= set(self.saved)
            for site in self.exam.lesions
            if site.kept
        )

    def with_referrals(self, findings_of: Callable[[list[Capture]], Mapping[int, Finding]]) -> Self:
        """Draws the verdict where a capture's finding says refer, and a crash kept it from one."""
        verdicts = dict(self.verdicts)
        for site in self.exam.lesions:
            if site.kept and not self._is_scored(site):
                subject = Subject(exam=self.exam.id, lesion=site.number)
                origin = site.kept[-1].origin.model_copy(update={"subject": subject})
                if (verdict := conclude(origin, site.kept, findings_of(site.kept))).refer:
                    verdicts[site.number] = verdict
        return self.model_copy(update={"verdicts": verdicts})

    def _is_scored(self, site: Site) -> bool:
        verdict = self.verdicts.get(site.number)
        return bool(verdict and site.kept and set(verdict.considered) == _numbers(site))


def _numbers(site: Site) -> set[int]:
    return {capture.number for capture in site.kept}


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
            saved=tuple(sorted(c.number for c in exam.captures if _about(session, c, Frame, Scan))),
        ).with_referrals(partial(read_findings, session))
        for name, exam in exams.items()
    ]


def read_findings(session: "Session", captures: Iterable[Capture]) -> dict[int, Finding]:
    """What was made of each capture at the time, by its number."""
    return {
        capture.number: found
        for capture in captures
        for at in _about(session, capture, Finding)
        if isinstance(found := session.entry(at).message(), Finding)
    }


def read_evidence(session: "Session", capture: Capture) -> Evidence:
    found = [as_sent(session.entry(at).message()) for at in _about(session, capture, Message)]
    taken = next((each for each in found if isinstance(each, Frame | Scan)), None)
    if taken is None:
        raise ValueError(f"capture {capture.number} is not in the session")
    findings = [each for each in found if isinstance(each, Finding)]
    evidence = Evidence(taken, findings[-1] if findings else None)
    if not _can_be_drawn(evidence):
        raise ValueError(f"capture {capture.number} has impossible coordinates or spacing")
    return evidence


def _can_be_drawn(evidence: Evidence) -> bool:
    """A session may come from anyone, and drawing takes its numbers on trust."""
    taken, found, pixels = evidence.taken, evidence.finding, list[int]()
    if isinstance(found, Detection):
        pixels = [n for each in found.detections for xy in (each.box, *each.outline) for n in xy]
    elif isinstance(found, Sonogram):
        pixels = [found.block or 0, *(n for each in found.lesions for n in each.caliper)]
    if isinstance(taken, Scan):
        spacings = [taken.acquisition.sample_mm, taken.acquisition.line_mm]
    else:
        spacings = [taken.mm_per_pixel]
    are_likely = all(1e-6 < mm < 1e3 for mm in spacings if mm is not None)
    return are_likely and len(pixels) < MOST_COORDINATES and all(abs(n) < 2**16 for n in pixels)


def _about(session: "Session", capture: Capture, *kinds: type[Message]) -> list[int]:
    streams = [name for kind in kinds for name in session.streams_of(kind)]
    candidates = session.at(capture.origin.time_ns, streams)
    return [at for at in candidates if session.entry(at).origin() == capture.origin]
