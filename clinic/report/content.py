"""All that a report shows, as plain text and pictures. The templates only lay it out."""

from dataclasses import dataclass, field
from typing import Literal

from dermaflow.clinic.cases import NOT_RECORDED, Case, local_time
from dermaflow.clinic.report import wording
from dermaflow.clinic.report.figures import Figure, figures_of
from dermaflow.clinic.views import enhancer_of
from dermaflow.clinic.words import DISCLAIMER, PRIOR, SIMULATED
from dermaflow.imaging.save import Enhancer
from dermaflow.protocols.exams import Site, Verdict

Tone = Literal["refer", "clear", "unsure"]
_TONES: dict[bool | None, Tone] = {True: "refer", False: "clear", None: "unsure"}
_SEXES = {"F": "Female", "M": "Male", "O": "Other"}


@dataclass(frozen=True)
class Fact:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Statement:
    """The operator's or the software's word on a lesion."""

    label: str
    value: str
    tone: Tone
    details: list[str]


@dataclass(frozen=True)
class Score:
    label: str
    value: str
    share: float


@dataclass(frozen=True)
class Page:
    title: str
    site: str = ""
    statements: list[Statement] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    measures: list[Fact] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    thumbnails: list[Figure] = field(default_factory=list)
    entries: list[Fact] = field(default_factory=list)


@dataclass(frozen=True)
class Document:
    exam: str
    identity: list[Fact]
    simulated: str | None
    cautions: list[str]
    pages: list[Page]
    footer: str
    title: str = "Skin lesion report"
    prior: str = PRIOR


def compose(case: Case) -> Document:
    exam, patient = case.exam, case.exam.patient
    enhancer = enhancer_of(case.session)
    born = patient.birth_date.isoformat() if patient.birth_date else NOT_RECORDED
    accession = f"Accession {patient.accession}" if patient.accession else ""
    return Document(
        exam=exam.id,
        identity=[
            Fact("Patient", patient.name or NOT_RECORDED),
            Fact("Patient id", patient.id if case.is_exam else NOT_RECORDED, accession),
            Fact("Born", born, _SEXES.get(patient.sex or "", "")),
            Fact("Examined", wording.when(exam.started_ns), f"UTC{local_time(exam.started_ns):%z}"),
            Fact("Operator", exam.operator),
        ],
        simulated=SIMULATED if exam.simulated else None,
        cautions=wording.cautions(case),
        pages=[_page(case, site, enhancer) for site in exam.lesions]
        or [Page("No lesion was examined", entries=_changes(case))],
        footer=f"dermaflow {case.session.manifest.program_version}. {DISCLAIMER}",
    )


def _page(case: Case, site: Site, enhancer: Enhancer | None) -> Page:
    verdict = case.record.verdict_on(site.number)
    figures, thumbnails = figures_of(case, site, enhancer)
    ranked = (verdict.probabilities or {}) if verdict else {}
    entries = [Fact("Note", note.text, wording.signature(note)) for note in site.notes]
    if found := site.histology:
        entries.insert(
            0, Fact("Histology", wording.histology_says(found), wording.signature(found))
        )
    return Page(
        title=f"Lesion {site.number} of {len(case.exam.lesions)}"
        if case.is_exam
        else f"{site.captures[0].modality.capitalize()} frame {site.captures[0].origin.seq}",
        site=site.body_site if case.is_exam else "",
        statements=_statements(case, site, verdict),
        scores=[
            Score(wording.class_name(name), wording.percent(share), share)
            for name, share in sorted(ranked.items(), key=lambda item: -item[1])
        ],
        measures=_measures(site, verdict) if verdict else [],
        figures=figures,
        thumbnails=thumbnails,
        entries=entries + _changes(case),
    )


def _statements(case: Case, site: Site, verdict: Verdict | None) -> list[Statement]:
    """The operator's word stands above the software's, so it comes first."""
    software = Statement(
        "Software's finding",
        wording.software_says(verdict),
        _TONES[verdict.refer if verdict else None],
        wording.because(site, verdict),
    )
    if decision := site.decision:
        details = [f"{wording.stance(decision)}.", decision.reason, wording.signature(decision)]
        says, tone = wording.operator_says(decision), _TONES[decision.refer]
        return [Statement("Operator's decision", says, tone, [*filter(None, details)]), software]
    if case.is_exam:
        return [software, Statement("Operator's decision", "None recorded", "unsure", [])]
    return [software]


def _measures(site: Site, verdict: Verdict) -> list[Fact]:
    facts = []
    if verdict.malignancy is not None:
        facts.append(Fact("Malignancy", wording.percent(verdict.malignancy)))
    if verdict.diameter_mm is not None:
        facts.append(Fact("Diameter", f"{verdict.diameter_mm:.1f} mm"))
    elif verdict.lead and not any(capture.mm_per_pixel for capture in site.kept):
        facts.append(Fact("Diameter", "Not measured", "The camera's scale is not known."))
    if verdict.thickness_mm is not None:
        thickness = wording.thickness(verdict.thickness_mm, verdict.floor_seen)
        facts.append(Fact("Thickness", f"{thickness} by ultrasound", verdict.caveat or ""))
    unfit = [number for number in verdict.considered if number not in verdict.rests_on]
    left_out = f"Left out as unfit: {_captures(unfit).lower()}." if unfit else ""
    facts.append(Fact("Rests on", _captures(list(verdict.rests_on)), left_out))
    return [*facts, Fact("Model", verdict.model)] if verdict.model else facts


def _captures(numbers: list[int]) -> str:
    if not numbers:
        return "No capture"
    return f"Capture{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _changes(case: Case) -> list[Fact]:
    return [Fact("Amended", each.what, wording.signature(each)) for each in case.exam.changes]
