"""What each command does to an exam. A command that makes no sense raises `Refusal`."""

import secrets
from datetime import date, datetime
from typing import Any, TypeVar

from dermaflow.protocols import Origin, Record
from dermaflow.protocols.exams import (
    LONGEST_PROSE,
    MOST_LESIONS,
    MOST_PER_LESION,
    AddLesion,
    AddNote,
    Amendment,
    Capture,
    Change,
    CorrectPatient,
    Decide,
    Decision,
    DiscardCapture,
    EndExam,
    EnterHistology,
    Exam,
    Histology,
    InExam,
    Note,
    Patient,
    SelectLesion,
    SetRecording,
    Site,
    StartExam,
    TakeCapture,
)
from dermaflow.protocols.messages import Subject

R = TypeVar("R", bound=Record)


class Refusal(ValueError):  # noqa: N818
    """Its text is for the operator."""


def in_progress(exam: Exam | None) -> Exam | None:
    return exam if exam and exam.ended_ns is None else None


def start(previous: Exam | None, command: StartExam, now_ns: int) -> Exam:
    if in_progress(previous):
        raise Refusal("End the exam in progress first.")
    _check_patient(command.patient)
    name = f"{datetime.fromtimestamp(now_ns / 1e9):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    return Exam(id=name, operator=command.operator, patient=command.patient, started_ns=now_ns)


def addressed(exam: Exam | None, command: InExam) -> Exam:
    """The exam that `command` is meant for, if that is the one in progress."""
    if not (exam := in_progress(exam)) or exam.id != command.exam:
        raise Refusal("That exam is no longer in progress.")
    return exam


def apply(exam: Exam, command: InExam, now_ns: int) -> Exam:
    signed: dict[str, Any] = {"by": exam.operator, "time_ns": now_ns}
    match command:
        case AddLesion():
            if len(exam.lesions) >= MOST_LESIONS:
                raise Refusal(f"An exam holds {MOST_LESIONS} lesions at most.")
            site = Site(number=len(exam.lesions) + 1, body_site=command.body_site)
            return _with(exam, lesions=(*exam.lesions, site), current=site.number)
        case SelectLesion():
            return _with(exam, current=_site(exam, command.lesion).number)
        case SetRecording():
            return _with(exam, recording=command.on)
        case AddNote():
            site = _site(exam, command.lesion)
            if len(site.notes) >= MOST_PER_LESION:
                raise Refusal(f"A lesion holds {MOST_PER_LESION} notes at most.")
            return _with_site(exam, site, notes=(*site.notes, Note(text=command.text, **signed)))
        case DiscardCapture():
            site = _site(exam, command.lesion)
            return _with_captures(exam, site, _discarding(site, command.capture))
        case Decide(refer=refer, overrules=overrules, reason=reason):
            site = _site(exam, command.lesion)
            if set(command.seen) != {capture.number for capture in site.kept}:
                raise Refusal("The captures have just changed. Look at the finding again.")
            decision = Decision(refer=refer, overrules=overrules, reason=reason, **signed)
            return _with_site(exam, site, decision=decision)
        case EndExam():
            return end(exam, now_ns)
    raise Refusal(f"{type(command).__name__} is not a command that an exam knows.")


def end(exam: Exam, now_ns: int) -> Exam:
    return _with(exam, ended_ns=now_ns, current=None, recording=False)


def add_capture(
    exam: Exam, command: TakeCapture, origin: Origin, mm_per_pixel: float | None
) -> tuple[Exam, Origin]:
    """The exam with the capture in it, and the frame's origin with its subject."""
    site = _site(exam, command.lesion)
    if site.number != exam.current:
        raise Refusal(f"Lesion {site.number} is not the one selected.")
    if len(site.captures) >= MOST_PER_LESION:
        raise Refusal(f"A lesion holds {MOST_PER_LESION} captures at most.")
    old = site.captures if command.replaces is None else _discarding(site, command.replaces)
    number = len(exam.captures) + 1
    origin = _with(origin, subject=Subject(exam=exam.id, lesion=site.number, capture=number))
    sweep = command.sweep if command.of == "ultrasound" else None
    new = Capture(
        number=number, modality=command.of, origin=origin, mm_per_pixel=mm_per_pixel, sweep=sweep
    )
    return _with_captures(exam, site, (*old, new)), origin


def with_void_capture(before: Exam, after: Exam) -> Exam:
    """`before`, with the capture that `after` adds as discarded, so that its number is used up."""
    new = max(after.captures, key=lambda capture: capture.number)
    site = _site(before, before.current or 0)
    return _with_site(before, site, captures=(*site.captures, _with(new, discarded=True)))


def amend(exam: Exam, amendment: Amendment, now_ns: int) -> Exam:
    signed: dict[str, Any] = {"by": amendment.by, "time_ns": now_ns}
    match amendment:
        case CorrectPatient():
            _check_patient(amendment.patient)
            exam, what = _with(exam, patient=amendment.patient), "Corrected the patient"
        case EnterHistology():
            histology = Histology(label=amendment.label, text=amendment.text, **signed)
            exam = _with_site(exam, _site(exam, amendment.lesion), histology=histology)
            what = f"Entered the histology of lesion {amendment.lesion}: {amendment.label}"
        case _:
            raise Refusal(f"{type(amendment).__name__} is not an amendment that an exam knows.")
    return _with(exam, changes=(*exam.changes, Change(what=what, **signed)))


def _check_patient(patient: Patient) -> None:
    if patient.birth_date and not date(1890, 1, 1) <= patient.birth_date <= date.today():
        raise Refusal(f"{patient.birth_date} cannot be a birth date.")


def _site(exam: Exam, number: int) -> Site:
    if not 1 <= number <= len(exam.lesions):
        raise Refusal(f"The exam has no lesion {number}.")
    return exam.lesions[number - 1]


def _discarding(site: Site, number: int) -> tuple[Capture, ...]:
    if all(capture.number != number for capture in site.kept):
        raise Refusal(f"Lesion {site.number} has no capture {number}.")
    return tuple(_with(c, discarded=True) if c.number == number else c for c in site.captures)


def _with_captures(exam: Exam, site: Site, captures: tuple[Capture, ...]) -> Exam:
    """A decision was on a verdict that may now change, so only the operator's own "refer" stands.

    The reason that was typed for any other is kept, as a note.
    """
    decision, notes = site.decision, site.notes
    if decision and not (decision.overrules and decision.refer):
        if decision.reason:
            said = "refer" if decision.refer else "do not refer"
            text = f"Withdrawn when the captures changed: {said}. {decision.reason}"
            notes += (Note(text=text[:LONGEST_PROSE], by=decision.by, time_ns=decision.time_ns),)
        decision = None
    return _with_site(exam, site, captures=captures, decision=decision, notes=notes)


def _with(record: R, **changes: Any) -> R:
    return record.model_copy(update=changes)


def _with_site(exam: Exam, site: Site, **changes: Any) -> Exam:
    lesions = (_with(site, **changes) if each is site else each for each in exam.lesions)
    return _with(exam, lesions=tuple(lesions))
