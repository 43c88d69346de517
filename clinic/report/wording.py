"""What a report says of a lesion, alike on the page and in DICOM."""

from dermaflow.clinic.cases import Case, local_time
from dermaflow.clinic.words import BANDS, CLASS_NAMES, headline
from dermaflow.protocols import Finding
from dermaflow.protocols.exams import Decision, Histology, Signed, Site, Verdict
from dermaflow.protocols.session.recovery import has_losses

NOT_ASSESSED = "Not assessed"
"""To a clinician, "no finding" would read as healthy."""
NO_EXAM = (
    "This recording holds no exam. Shown is its most suspicious frame of each modality, with the"
    " finding recorded for that frame alone. The frames may be of different lesions."
)
UNFINISHED = "This exam had not been ended when the report was made."
NOT_ITS_OWN = (
    "Made from the recording of a whole run. A later correction of the patient, and the histology,"
    " are only in the exam's own session."
)
INCOMPLETE = "Part of the session is missing, and so may be a later correction."


def cautions(case: Case) -> list[str]:
    """What a reader must know of the whole exam."""
    unsaved = [
        f"Capture {capture.number} was not saved."
        for site in case.exam.lesions
        for capture in site.kept
        if capture.number not in case.record.saved
    ]
    unscored = [
        f"Capture {number} was not scored."
        for site in case.exam.lesions
        for number in case.record.unscored(site)
        if case.record.verdict_on(site.number)
    ]
    said = {
        NO_EXAM: not case.is_exam,
        UNFINISHED: case.exam.ended_ns is None,
        NOT_ITS_OWN: case.is_exam and case.session.manifest.id != case.exam.id,
        INCOMPLETE: has_losses(case.session),
    }
    return [text for text, applies in said.items() if applies] + unsaved + unscored


def when(time_ns: int) -> str:
    return f"{local_time(time_ns):%Y-%m-%d %H:%M}"


def signature(signed: Signed) -> str:
    """The time comes first: after a right-to-left name, its parts would be shown reversed."""
    return f"{when(signed.time_ns)} by {signed.by}"


def percent(probability: float) -> str:
    """Never 0% or 100%, which would read as certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def class_name(label: str) -> str:
    return CLASS_NAMES.get(label, label)


def software_says(verdict: Verdict | None) -> str:
    if verdict is None:
        return NOT_ASSESSED
    return headline(verdict) + (f": {BANDS[verdict.band].lower()}" if verdict.band else "")


def because(site: Site, verdict: Verdict | None) -> list[str]:
    if verdict is None:
        return ["Not every capture was scored." if site.kept else "No capture was kept."]
    return [sentence(text) for text in (verdict.reason, verdict.disagreement) if text]


def operator_says(decision: Decision) -> str:
    return "Refer" if decision.refer else "Do not refer"


def stance(decision: Decision) -> str:
    return f"{'Overrules' if decision.overrules else 'Accepts'} the software's finding"


def histology_says(histology: Histology) -> str:
    return "\n".join(filter(None, [class_name(histology.label), histology.text]))


def capture_says(finding: Finding | None) -> str:
    if finding is None:
        return NOT_ASSESSED
    scored = finding.malignancy is not None
    return headline(finding) + (f", {percent(finding.malignancy or 0)}" if scored else "")


def thickness(mm: float, floor_seen: bool | None) -> str:
    return f"{'At least ' if floor_seen is False else ''}{mm:.2f} mm"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "!", "?")) else ".")
