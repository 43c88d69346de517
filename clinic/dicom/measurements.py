"""An exam's findings as a TID 1500 Measurement Report."""

from collections.abc import Iterator
from dataclasses import dataclass

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dermaflow.clinic.dicom import text
from dermaflow.clinic.dicom.images import tracking
from dermaflow.clinic.dicom.study import EQUIPMENT, Study
from dermaflow.clinic.report import wording
from dermaflow.clinic.words import DISCLAIMER, PRIOR, SIMULATED
from dermaflow.protocols.exams import Site, Verdict

SCHEME = "99DERMAFLOW"
"""For what the standard has no code for."""
SERIES = 20000
THICKNESS = Code("THICKNESS", SCHEME, "Ultrasound thickness (not Breslow depth)")
LEAST_THICKNESS = Code(
    "THICKNESS_MIN", SCHEME, "Ultrasound thickness, at least (not Breslow depth)"
)
SOFTWARE = Code("SOFTWARE", SCHEME, "Software's finding")
OPERATOR = Code("OPERATOR", SCHEME, "Operator's decision")
BODY_SITE = Code("BODY_SITE", SCHEME, "Body site, as entered")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
PERCENT = Code("%", "UCUM", "%")

Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
)


@dataclass(frozen=True)
class Shot:
    """One capture's image, and its outline if it has one."""

    lesion: int
    image: Dataset
    outline: Dataset | None


def measurement_report(study: Study, shots: list[Shot]) -> Dataset:
    """An amendment, or a finding that came late, gives a new instance in the same series."""
    case, exam = study.case, study.case.exam
    groups = [
        group
        for site in exam.lesions
        for group in _groups(study, site, [shot for shot in shots if shot.lesion == site.number])
    ]
    report = sr.MeasurementReport(
        observation_context=_observers(study),
        procedure_reported=_procedures(shots),
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    remarks = [
        *[SIMULATED] * exam.simulated,
        *wording.cautions(case),
        *(f"{change.what} ({wording.signature(change)})" for change in exam.changes),
        PRIOR,
        DISCLAIMER,
    ]
    about = sr.ContainerContentItem(EVALUATIONS, relationship_type="CONTAINS")
    about.ContentSequence = sr.ContentSequence([_text(codes.DCM.Comment, r) for r in remarks])
    report[0].ContentSequence.append(about)
    document = sr.ComprehensiveSR(
        evidence=[each for shot in shots for each in (shot.image, shot.outline) if each],
        content=report[0],
        series_instance_uid=study.uid("series", SERIES),
        series_number=SERIES,
        series_description=study.described("Findings"),
        sop_instance_uid=study.uid("findings", case.record.model_dump_json()),
        instance_number=1 + len(exam.changes),
        is_complete=case.record.settled,
        **EQUIPMENT,
    )
    scheme = CodingSchemeIdentificationItem(SCHEME, name="dermaflow")
    document.CodingSchemeIdentificationSequence = [scheme]
    last_ns = exam.changes[-1].time_ns if exam.changes else exam.ended_ns or exam.started_ns
    return study.finish(document, last_ns)


def _observers(study: Study) -> sr.ObservationContext:
    person = sr.PersonObserverIdentifyingAttributes(text.person_name(study.case.exam.operator))
    device = sr.DeviceObserverIdentifyingAttributes(study.uid("device"), name="dermaflow")
    return sr.ObservationContext(
        sr.ObserverContext(codes.DCM.Person, person) if study.case.is_exam else None,
        sr.ObserverContext(codes.DCM.Device, device),
    )


def _procedures(shots: list[Shot]) -> list[Code]:
    done = {
        "DMS": codes.SCT.DermoscopicPhotography,
        "US": Code("16310003", "SCT", "Ultrasonography"),
    }
    return [code for name, code in done.items() if any(s.image.Modality == name for s in shots)]


def _groups(study: Study, site: Site, shots: list[Shot]) -> Iterator[Group]:
    """One group for the lesion, and then one for each outline, all with one tracking UID."""
    name, uid = tracking(study, site)
    verdict = study.case.record.verdict_on(site.number)
    whole = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid, name),
        finding_type=codes.SCT.SkinLesion,
        finding_sites=[sr.FindingSite(codes.SCT.Skin)],
        measurements=list(_measurements(verdict)) if verdict else None,
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(s.image) for s in shots],
    )
    whole[0].ContentSequence.extend(_text(*said) for said in _statements(site, verdict))
    yield whole
    for shot in shots:
        if shot.outline:
            source = sr.SourceImageForSegmentation.from_source_image(shot.image)
            yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                tracking_identifier=sr.TrackingIdentifier(uid, name),
                finding_type=codes.SCT.SkinLesion,
                referenced_segment=sr.ReferencedSegment(
                    shot.outline.SOPClassUID, shot.outline.SOPInstanceUID, 1, source_images=[source]
                ),
            )


def _measurements(verdict: Verdict) -> Iterator[sr.Measurement]:
    if verdict.diameter_mm is not None:
        yield sr.Measurement(codes.SCT.LongAxis, verdict.diameter_mm, codes.UCUM.Millimeter)
    if verdict.thickness_mm is not None:
        name = LEAST_THICKNESS if verdict.floor_seen is False else THICKNESS
        yield sr.Measurement(name, round(verdict.thickness_mm, 3), codes.UCUM.Millimeter)
    shares = [(codes.DCM.ProbabilityOfCancer, verdict.malignancy)]
    for label, share in (verdict.probabilities or {}).items():
        meaning = text.line(f"Probability: {wording.class_name(label)}")
        shares.append((Code(text.line(f"P_{label}", 16), SCHEME, meaning), share))
    for name, probability in shares:
        if probability is not None:
            yield sr.Measurement(name, round(100 * probability, 2), PERCENT)


def _statements(site: Site, verdict: Verdict | None) -> Iterator[tuple[Code, str]]:
    yield BODY_SITE, site.body_site
    if decision := site.decision:
        said = [f"{wording.operator_says(decision)}.", f"{wording.stance(decision)}."]
        yield OPERATOR, " ".join([*said, decision.reason, f"({wording.signature(decision)})"])
    yield (
        SOFTWARE,
        " ".join([f"{wording.software_says(verdict)}.", *wording.because(site, verdict)]),
    )
    if verdict and verdict.model:
        yield codes.DCM.Comment, f"Scored by {verdict.model}."
    if verdict and verdict.caveat:
        yield codes.DCM.Comment, verdict.caveat
    for note in site.notes:
        yield codes.DCM.Comment, f"{note.text} ({wording.signature(note)})"
    if found := site.histology:
        yield codes.SCT.Histology, f"{wording.histology_says(found)} ({wording.signature(found)})"


def _text(name: Code, value: str) -> sr.TextContentItem:
    return sr.TextContentItem(name, text.prose(value), "CONTAINS")
