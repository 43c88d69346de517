"""What an export calls its files, and what its table says of them."""

import secrets
from collections import defaultdict

from dermaflow.clinic.cases import local_time
from dermaflow.clinic.export.shots import Shot
from dermaflow.clinic.outputs import Cell

COLUMNS = ("simulated", "modality", "patient_id", "exam", "lesion_id", "histology", "mm_per_pixel")
IDENTIFYING = ("patient_name", "birth_date", "taken", "operator", "body_site", "notes")


class Naming:
    """No file's name holds anything that a person typed.

    De-identified, an export has no date and no free text either, and its ids are drawn at random
    and kept nowhere. A hash would not do: a patient's id is easily guessed.
    """

    def __init__(self, deidentified: bool) -> None:
        self._deidentified = deidentified
        self._pseudonyms: dict[tuple[str, str], str] = defaultdict(lambda: secrets.token_hex(6))

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self._deidentified else COLUMNS + IDENTIFYING

    def stem(self, shot: Shot, what: str) -> str:
        return f"{self._id('exam', shot.owner)}_{what}{'_SIMULATED' * shot.origin.simulated}"

    def row(self, shot: Shot) -> dict[str, Cell]:
        exam, site = shot.exam, shot.site
        row: dict[str, Cell] = {
            "simulated": shot.origin.simulated,
            "modality": shot.modality,
            "taken": local_time(shot.origin.time_ns).isoformat(timespec="milliseconds"),
        }
        if exam:
            born = exam.patient.birth_date
            row |= {
                "patient_id": self._id("patient", exam.patient.id),
                "exam": self._id("exam", exam.id),
                "patient_name": exam.patient.name,
                "birth_date": born.isoformat() if born else None,
                "operator": exam.operator,
            }
        if site:
            row |= {
                "lesion_id": f"{row['exam']}_lesion{site.number:02d}",
                "histology": site.histology.label if site.histology else None,
                "body_site": site.body_site,
                "notes": "\n".join(note.text for note in site.notes),
            }
        return {name: value for name, value in row.items() if name in self.columns}

    def _id(self, kind: str, real: str) -> str:
        return f"{kind}-{self._pseudonyms[kind, real.casefold()]}" if self._deidentified else real
