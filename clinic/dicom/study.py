"""Whose a DICOM object is, and the identifiers that are the same each time it is made."""

import json
import re
import uuid
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, FileMetaDataset
from pydicom.uid import RE_VALID_UID, UID, ExplicitVRLittleEndian

from dermaflow.clinic.cases import Case, local_time
from dermaflow.clinic.dicom import text
from dermaflow.clinic.words import SIMULATED
from dermaflow.protocols.exams import Patient

_NAMESPACE = uuid.UUID("6f0b6a0e-53c1-4f0c-9d5e-7a1c2b8e94d3")
UTF8 = "ISO_IR 192"
EQUIPMENT: dict[str, Any] = {
    "manufacturer": "dermaflow",
    "manufacturer_model_name": "dermaflow",
    "software_versions": version("dermaflow"),
    "device_serial_number": "none",
}
"""As highdicom's classes take it."""


@dataclass(frozen=True)
class Study:
    """An exam as filed under one patient. A correction begins a new filing, with new UIDs."""

    case: Case
    filing: int

    @classmethod
    def of(cls, case: Case) -> "Study":
        return cls(case, len(case.patients) - 1)

    @property
    def patient(self) -> Patient:
        return self.case.patients[self.filing]

    def uid(self, *of: str | int) -> UID:
        name = json.dumps([self.case.exam.id, self.filing, *of])
        return UID(f"2.25.{uuid.uuid5(_NAMESPACE, name).int}")

    def described(self, description: str) -> str:
        """Every list of studies or series shows that they are simulated."""
        return text.label(f"SIMULATED {description}" if self.case.exam.simulated else description)

    def time(self, time_ns: int) -> datetime:
        """On the clock of the exam's start, since an object has only one offset from UTC."""
        return local_time(time_ns).astimezone(local_time(self.case.exam.started_ns).tzinfo)

    def new_object(self, sop_class: UID, modality: str, series: int) -> Dataset:
        """The one object of a series, with the patient, study and equipment filled in."""
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID, dataset.Modality = sop_class, modality
        dataset.SeriesNumber, dataset.SeriesInstanceUID = series, self.uid("series", series)
        dataset.InstanceNumber = 1
        dataset.SOPInstanceUID = self.uid("instance", series)
        dataset.Manufacturer = EQUIPMENT["manufacturer"]
        dataset.ManufacturerModelName = EQUIPMENT["manufacturer_model_name"]
        dataset.SoftwareVersions = EQUIPMENT["software_versions"]
        dataset.DeviceSerialNumber = EQUIPMENT["device_serial_number"]
        dataset.SpecificCharacterSet = UTF8
        self._name_patient(dataset)
        self._name_study(dataset)
        return dataset

    def finish(self, dataset: Dataset, time_ns: int) -> Dataset:
        """Dates an object by its content, and not by the clock, so that a retry is identical."""
        made = self.time(time_ns)
        dataset.ContentDate = dataset.InstanceCreationDate = f"{made:%Y%m%d}"
        dataset.ContentTime = dataset.InstanceCreationTime = f"{made:%H%M%S.%f}"
        dataset.TimezoneOffsetFromUTC = f"{made:%z}"
        dataset.SpecificCharacterSet = UTF8
        dataset.ContentQualification = "RESEARCH"
        for keyword in ("SeriesDate", "SeriesTime", "ContributingEquipmentSequence"):
            dataset.pop(keyword, None)
        return dataset

    def _name_patient(self, dataset: Dataset) -> None:
        patient = self.patient
        if len(patient.id) > text.LIMIT:  # Cut short, it could be another patient's.
            raise ValueError(f"DICOM takes a patient id of {text.LIMIT} characters at most")
        dataset.PatientID = text.line(patient.id)
        dataset.PatientName = text.person_name(patient.name)
        dataset.PatientBirthDate = f"{patient.birth_date:%Y%m%d}" if patient.birth_date else ""
        dataset.PatientSex = patient.sex or ""
        remarks = [SIMULATED] if self.case.exam.simulated else []
        if text.name_as_shown(str(dataset.PatientName)) != patient.name:
            remarks.append(f"Name as entered: {patient.name}")
        if remarks:
            dataset.PatientComments = text.prose("\n".join(remarks))

    def _name_study(self, dataset: Dataset) -> None:
        started = self.time(self.case.exam.started_ns)
        ordered, accession = self._from_order("study_uid"), self._from_order("accession")
        is_valid = len(ordered) <= 64 and re.fullmatch(RE_VALID_UID, ordered)
        dataset.StudyInstanceUID = ordered if is_valid else self.uid("study")
        dataset.AccessionNumber = text.line(accession) if len(accession) <= 16 else ""
        dataset.StudyID = self.case.exam.id[-13:]
        dataset.StudyDate, dataset.StudyTime = f"{started:%Y%m%d}", f"{started:%H%M%S}"
        dataset.StudyDescription = self.described("Skin lesion exam")
        dataset.ReferringPhysicianName = ""

    def _from_order(self, field: str) -> str:
        """A value from the worklist, unless it came with a patient since found to be wrong."""
        value = getattr(self.patient, field) or ""
        others = (p for p in self.case.patients[: self.filing] if p.id != self.patient.id)
        return "" if any(getattr(other, field) == value for other in others) else value
