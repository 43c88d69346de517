"""Exams and findings as the page takes them: JSON, already put into words."""

from typing import Any

from dermaflow.clinic import words
from dermaflow.clinic.records import ExamRecord
from dermaflow.protocols.exams import LiveReading, Site, Verdict

View = dict[str, Any]


def finding_view(finding: Verdict | LiveReading | None) -> View | None:
    if finding is None:
        return None
    ranked = sorted((finding.probabilities or {}).items(), key=lambda item: -item[1])
    return finding.model_dump(exclude={"origin", "probabilities"}) | {
        "headline": words.headline(finding),
        "risk": words.BANDS[finding.band] if finding.band else None,
        "classes": [[words.CLASS_NAMES.get(name, name), share] for name, share in ranked],
        "simulated": finding.origin.simulated,
    }


def exam_view(record: ExamRecord) -> View:
    exam = record.exam
    return exam.model_dump(mode="json", exclude={"lesions"}) | {
        "simulated": exam.simulated,
        "settled": record.settled,
        "lesions": [lesion_view(record, site) for site in exam.lesions],
    }


def live_exam_view(record: ExamRecord, on_disk: ExamRecord | None) -> View:
    """The exam's end, notes and verdicts reach the console before they reach the disk."""
    is_saved = on_disk is not None and on_disk.exam.id == record.exam.id and on_disk.settled
    return exam_view(record) | {"settled": is_saved}


def lesion_view(record: ExamRecord, site: Site) -> View:
    return site.model_dump(mode="json", exclude={"captures"}) | {
        "captures": [
            {"number": each.number, "modality": each.modality, "saved": each.number in record.saved}
            for each in site.kept
        ],
        "verdict": finding_view(record.verdict_on(site.number)),
    }


def exam_row(record: ExamRecord) -> View:
    """One line in the list of exams. The operator's decision stands above the verdict."""
    exam = record.exam
    rulings = (site.decision or record.verdict_on(site.number) for site in exam.lesions)
    answers = [ruling.refer if ruling else None for ruling in rulings]
    return exam.model_dump(mode="json", include={"id", "patient", "started_ns"}) | {
        "simulated": exam.simulated,
        "lesions": len(exam.lesions),
        "referred": answers.count(True),
        "undecided": answers.count(None),
    }
