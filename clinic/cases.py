"""An exam as it was recorded, with its pictures. Every output is made from one of these."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import xxhash

from dermaflow.clinic.records import Evidence, ExamRecord, read_evidence, read_records
from dermaflow.clinic.verdict import conclude
from dermaflow.protocols import Detection, Finding, Origin, Sonogram
from dermaflow.protocols.dermoscopy import EncodedFrame, Frame
from dermaflow.protocols.exams import Capture, Exam, ExamState, Patient, Site
from dermaflow.protocols.messages import Modality
from dermaflow.protocols.session import Session
from dermaflow.protocols.ultrasound import Scan

NOT_RECORDED = "Not recorded"


@dataclass(frozen=True)
class Case:
    session: Session
    record: ExamRecord
    is_exam: bool = True
    """False for a recording with no exam, where each "lesion" is one chosen frame."""

    @property
    def exam(self) -> Exam:
        return self.record.exam

    @cached_property
    def patients(self) -> list[Patient]:
        """Everyone whom the exam has been filed under, ending with its patient."""
        states = self.session.messages(self.session.streams_of(ExamState))
        exams = (state.exam for _, state in states if isinstance(state, ExamState) and state.exam)
        named = [exam.patient for exam in exams if exam.id == self.exam.id]
        return [patient for patient, _ in itertools.groupby([*named, self.exam.patient])]

    def evidence(self, site: Site) -> Iterator[tuple[Capture, Evidence]]:
        """The lesion's captures, less those that were retaken or never saved."""
        for capture in site.kept:
            if capture.number in self.record.saved:
                yield capture, read_evidence(self.session, capture)


def cases_in(session: Session) -> list[Case]:
    """The session's exams or, if it has none, its most suspicious frame of each modality."""
    return [Case(session, record) for record in read_records(session)] or [_stand_in(session)]


def local_time(time_ns: int) -> datetime:
    return datetime.fromtimestamp(time_ns / 1e9, UTC).astimezone()


def recording_id(session: Session) -> str:
    """A name in the form of an exam's, which is the same wherever the session is opened."""
    start = datetime.fromtimestamp(session.start_ns / 1e9, UTC)
    return f"{start:%Y%m%d-%H%M%S}-{xxhash.xxh3_64_hexdigest(session.manifest.id.encode())[:6]}"


def image_streams(session: Session) -> dict[str, Modality]:
    """The streams of frames as devices gave them, and of captures."""
    kinds: dict[str, Modality] = {
        Frame.__name__: "dermoscopy",
        EncodedFrame.__name__: "dermoscopy",
        Scan.__name__: "ultrasound",
    }
    return {name: kinds[kind] for name, kind in session.manifest.streams.items() if kind in kinds}


def _stand_in(session: Session) -> Case:
    """Nothing says that a picture and a scan show one lesion, so each stands alone."""
    sites: list[Site] = []
    verdicts = {}
    for modality, kind in (("dermoscopy", Detection), ("ultrasound", Sonogram)):
        streams = [name for name, of in image_streams(session).items() if of == modality]
        origin, finding = _most_suspicious(session, streams, kind)
        if origin is None:
            continue
        number = len(sites) + 1
        capture = Capture.model_validate({"number": number, "modality": modality, "origin": origin})
        if isinstance(taken := read_evidence(session, capture).taken, Frame):
            capture = capture.model_copy(update={"mm_per_pixel": taken.mm_per_pixel})
        sites.append(Site(number=number, body_site=NOT_RECORDED, captures=(capture,)))
        if finding:
            verdicts[number] = conclude(origin, [capture], {number: finding})
    if not sites:
        raise ValueError(f"{session.parts[0].path} holds no exam, picture or scan to report on")
    exam = Exam(
        id=recording_id(session),
        operator=NOT_RECORDED,
        patient=Patient(id=f"UNASSIGNED-{recording_id(session)}", name="No patient"),
        started_ns=session.start_ns,
        ended_ns=session.start_ns + round(session.duration_s * 1e9),
        lesions=tuple(sites),
    )
    saved = tuple(site.number for site in sites)
    return Case(session, ExamRecord(exam=exam, verdicts=verdicts, saved=saved), is_exam=False)


def _most_suspicious(
    session: Session, streams: list[str], kind: type[Finding]
) -> tuple[Origin | None, Finding | None]:
    frames = session.select(streams)
    if not len(frames):
        return None, None
    findings = (
        finding
        for _, finding in session.messages(session.streams_of(kind))
        if isinstance(finding, kind) and session.at(finding.origin.time_ns, streams)
    )
    if finding := max(findings, key=_suspicion, default=None):
        return finding.origin, finding
    for entry in map(session.entry, frames):
        if isinstance(message := entry.message(), Frame | EncodedFrame | Scan):
            return message.origin, None
    return None, None


def _suspicion(finding: Finding) -> tuple[float, ...]:
    """Doubt outranks a clear no, so the report never reassures where some frame did not."""
    is_scored = finding.probabilities is not None
    lesions = finding.lesions if isinstance(finding, Sonogram) else ()
    return (
        finding.refer is True,
        is_scored and finding.refer is None,
        is_scored,
        finding.malignancy or 0,
        max((lesion.thickness_mm for lesion in lesions), default=0),
        finding.status not in ("rejected", "error"),
    )
