"""An exam as a value, the commands that change it, and what is concluded of its lesions."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from dermaflow.protocols.messages import (
    Command,
    ExamId,
    Finding,
    Message,
    Modality,
    Origin,
    Record,
    Status,
)

LONGEST_PROSE = 4000
MOST_LESIONS = 99
MOST_PER_LESION = 50
"""Of captures, and of notes."""

Line = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
]
Name = Annotated[Line, Field(min_length=1)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_PROSE)]
Time = Annotated[int, Field(ge=0, lt=2**63)]
Band = Literal["low", "raised", "high"]


class Patient(Record):
    id: Name
    name: Line = ""
    birth_date: date | None = None
    sex: Literal["F", "M", "O"] | None = None
    accession: Line | None = None
    """From a worklist, as is `study_uid`."""
    study_uid: Line | None = None


class Signed(Record):
    by: Name
    time_ns: Time


class Note(Signed):
    text: Prose


class Decision(Signed):
    """The operator's word on a lesion, which stands above the verdict."""

    refer: bool
    overrules: bool
    reason: Prose = ""


class Histology(Signed):
    label: Name
    """A class such as MEL, which a training export takes as the truth."""
    text: Prose = ""


class Change(Signed):
    """Something altered after the exam had ended."""

    what: str


class Sweep(Record):
    """A lesion's greatest thickness in the live view, since the probe was put on the skin."""

    thickness_mm: PositiveFloat
    floor_seen: bool


class Capture(Record):
    number: int
    """Counts through the whole exam, from 1."""
    modality: Modality
    origin: Origin
    mm_per_pixel: float | None = None
    sweep: Sweep | None = None
    """Of the sweep in which a scan was taken, up to that moment."""
    discarded: bool = False
    """It was retaken or discarded. It stays in the session, and counts for nothing."""


class Site(Record):
    """One lesion of the patient's, and where it is."""

    number: int
    body_site: Name
    captures: Annotated[tuple[Capture, ...], Field(max_length=MOST_PER_LESION)] = ()
    notes: tuple[Note, ...] = ()
    decision: Decision | None = None
    histology: Histology | None = None

    @property
    def kept(self) -> list[Capture]:
        return [capture for capture in self.captures if not capture.discarded]


class Exam(Record):
    id: ExamId
    operator: Name
    patient: Patient
    started_ns: Time
    ended_ns: Time | None = None
    lesions: Annotated[tuple[Site, ...], Field(max_length=MOST_LESIONS)] = ()
    current: int | None = None
    """The number of the lesion under the lens."""
    recording: bool = False
    """Whether every frame is being kept, and not only the captures."""
    changes: tuple[Change, ...] = ()

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        if any(site.number != number for number, site in enumerate(self.lesions, 1)):
            raise ValueError("lesions are numbered from 1, in order")
        return self

    @property
    def captures(self) -> list[Capture]:
        return [capture for site in self.lesions for capture in site.captures]

    @property
    def simulated(self) -> bool:
        return any(capture.origin.simulated for capture in self.captures)


class ExamCommand(Command):
    """Changes the exam in progress."""


class StartExam(ExamCommand):
    operator: Name
    patient: Patient


class InExam(ExamCommand):
    """Names its exam, so that a page left open on the last patient cannot touch the next."""

    exam: ExamId


class AddLesion(InExam):
    body_site: Name


class SetRecording(InExam):
    on: bool


class EndExam(InExam):
    pass


class OnLesion(InExam):
    lesion: int


class SelectLesion(OnLesion):
    pass


class TakeCapture(OnLesion):
    of: Modality = "dermoscopy"
    replaces: int | None = None
    """For a retake: the capture that is discarded once this one is taken."""
    sweep: Sweep | None = None
    """The console's. It is in the command so that a replay, which has only the captures, has it."""


class DiscardCapture(OnLesion):
    capture: int


class AddNote(OnLesion):
    text: Annotated[Prose, Field(min_length=1)]


class Decide(OnLesion):
    seen: tuple[int, ...]
    """The captures behind the verdict that was on the screen."""
    refer: bool
    overrules: bool
    reason: Prose = ""


class Amendment(Command):
    """Changes an exam that is over."""

    exam: ExamId
    by: Name


class CorrectPatient(Amendment):
    patient: Patient


class EnterHistology(Amendment):
    lesion: int
    label: Name
    text: Prose = ""


class DeleteExam(Amendment):
    pass


class Answer(Message):
    """Says, with each state, which command it follows and whether that was carried out."""

    answers: Origin | None = None
    refusal: str | None = None


class ExamState(Answer):
    """The exam in progress or just ended, as it stands from `origin.time_ns` on."""

    exam: Exam | None

    @property
    def essential(self) -> bool:
        return True


class StoreState(Answer):
    """How the keeping of exams goes. It is sent every second, and after every change."""

    folder: str
    """Where the exams are, for an `ExamStore`."""
    free_bytes: int
    problem: str | None = None
    changed: ExamId | None = None
    """An exam whose record on disk has just changed."""

    @property
    def essential(self) -> bool:
        return self.changed is not None


class Verdict(Finding):
    """The one finding on a lesion, from all its captures. `origin.subject` says whose it is."""

    band: Band | None = None
    diameter_mm: float | None = None
    thickness_mm: float | None = None
    floor_seen: bool | None = None
    """If False, `thickness_mm` is a lower bound."""
    caveat: str | None = None
    """What must be shown beside the thickness."""
    disagreement: str | None = None
    rests_on: tuple[int, ...] = ()
    """The captures that it was drawn from."""
    considered: tuple[int, ...] = ()
    """Those, and the ones that were unfit. A capture in neither is still being scored."""
    lead: int | None = None
    """The most suspicious picture. Its `Detection` has the outline and heat map to show."""

    @property
    def essential(self) -> bool:
        return True


class LiveReading(Message):
    """What is under the lens, steadied over the last second. It is a guide, and is not kept."""

    status: Status
    reason: str | None = None
    refer: bool | None = None
    band: Band | None = None
    probabilities: dict[str, float] | None = None
    malignancy: float | None = None
