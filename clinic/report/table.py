"""lesions.csv: a row for each lesion."""

from pathlib import Path

from dermaflow.clinic.cases import Case, local_time
from dermaflow.clinic.outputs import Cell, write_table
from dermaflow.clinic.report import wording
from dermaflow.clinic.words import CLASS_NAMES
from dermaflow.protocols.exams import Site

_OF_VERDICT = (
    *("status", "reason", "refer", "band", "malignancy", "disagreement"),
    *("diameter_mm", "thickness_mm", "floor_seen", "caveat", "model"),
)
_COLUMNS = (
    *("simulated", "exam", "started", "operator", "patient_id", "patient_name", "birth_date"),
    *("lesion", "body_site", "captures", "finding", *_OF_VERDICT),
    *("operator_refer", "operator_overrules", "operator_reason"),
    *("histology", "histology_text", "notes", "changes", "cautions"),
)


def write_lesions(path: Path, case: Case) -> None:
    rows = [_row(case, site) for site in case.exam.lesions]
    scored = (name for row in rows for name in row if name.startswith("p_"))
    classes = dict.fromkeys([*(f"p_{name}" for name in CLASS_NAMES), *scored])
    write_table(path, rows, [*_COLUMNS, *classes])


def _row(case: Case, site: Site) -> dict[str, Cell]:
    exam, verdict = case.exam, case.record.verdict_on(site.number)
    row: dict[str, Cell] = {
        "simulated": exam.simulated,
        "exam": exam.id,
        "started": local_time(exam.started_ns).isoformat(timespec="seconds"),
        "operator": exam.operator,
        "patient_id": exam.patient.id,
        "patient_name": exam.patient.name,
        "birth_date": exam.patient.birth_date.isoformat() if exam.patient.birth_date else None,
        "lesion": site.number,
        "body_site": site.body_site,
        "captures": len(site.kept),
        "finding": wording.software_says(verdict),
        "notes": "\n".join(note.text for note in site.notes),
        "changes": "\n".join(f"{c.what} ({wording.signature(c)})" for c in exam.changes),
        "cautions": " ".join(wording.cautions(case)),
    }
    if verdict:
        row |= {name: getattr(verdict, name) for name in _OF_VERDICT}
        row |= {f"p_{name}": value for name, value in (verdict.probabilities or {}).items()}
    if site.decision:
        row |= {
            "operator_refer": site.decision.refer,
            "operator_overrules": site.decision.overrules,
            "operator_reason": site.decision.reason,
        }
    if site.histology:
        row |= {"histology": site.histology.label, "histology_text": site.histology.text}
    return row
