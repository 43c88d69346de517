"""Asks a DICOM Modality Worklist who is expected."""

from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

from dermaflow.clinic.peer import Peer
from dermaflow.protocols.exams import Patient

if TYPE_CHECKING:
    from pydicom import Dataset

WORKLIST_FIND = "1.2.840.10008.5.1.4.31"
SUCCESS, PENDING = 0x0000, (0xFF00, 0xFF01)
MOST_PATIENTS = 2000


def query_worklist(
    peer: Peer, *, day: date | None = None, modality: str = "", timeout_s: float = 5
) -> list[Patient]:
    """Everyone scheduled for `day` (today), earliest first. Raises OSError, naming the cause.

    An entry with no patient id is left out: it could not be filed.
    """
    entries = []
    with peer.association([WORKLIST_FIND], timeout_s) as link:
        for status, entry in link.send_c_find(_query(day or date.today(), modality), WORKLIST_FIND):
            code = status.get("Status")
            if code is None:
                raise ConnectionError(f"{peer} stopped answering")
            if code != SUCCESS and (code not in PENDING or entry is None):
                raise ConnectionError(f"{peer} failed the worklist query with status {code:#06x}")
            if entry is not None and (patient := _patient(entry)):
                entries.append((_start(entry), patient))
            if len(entries) > MOST_PATIENTS:
                raise ConnectionError(f"{peer} lists over {MOST_PATIENTS} patients for one day")
    return list(dict.fromkeys(patient for _, patient in sorted(entries, key=lambda pair: pair[0])))


def _query(day: date, modality: str) -> "Dataset":
    from pydicom import Dataset

    step = Dataset()
    step.Modality = modality
    step.ScheduledProcedureStepStartDate = f"{day:%Y%m%d}"
    step.ScheduledProcedureStepStartTime = ""
    query = Dataset()
    query.SpecificCharacterSet = "ISO_IR 192"
    query.PatientName = query.PatientID = query.PatientBirthDate = query.PatientSex = ""
    query.AccessionNumber = query.StudyInstanceUID = ""
    query.ScheduledProcedureStepSequence = [step]
    return query


def _start(entry: "Dataset") -> str:
    steps = entry.get("ScheduledProcedureStepSequence")
    return str(steps[0].get("ScheduledProcedureStepStartTime", "")) if steps else ""


def _patient(entry: "Dataset") -> Patient | None:
    from dermaflow.clinic.dicom.text import name_as_shown

    def text(keyword: str) -> str:
        return " ".join(str(entry.get(keyword) or "").split())

    born = None
    with suppress(ValueError):
        born = date.fromisoformat(text("PatientBirthDate"))
    with suppress(ValueError):
        return Patient.model_validate(
            {
                "id": text("PatientID"),
                "name": name_as_shown(text("PatientName")),
                "birth_date": born,
                "sex": text("PatientSex") if text("PatientSex") in ("F", "M", "O") else None,
                "accession": text("AccessionNumber") or None,
                "study_uid": text("StudyInstanceUID") or None,
            }
        )
    return None
