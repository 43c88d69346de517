"""The queue of exams for one archive.

An exam is queued by a small ledger in its own folder, and its objects are made from its session
as they are sent. So the queue holds no patient data, and deleting an exam takes it off the queue.
"""

from contextlib import suppress
from logging import Logger
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import xxhash
from pydantic import Field

from dermaflow.clinic.peer import Peer
from dermaflow.clinic.store import ExamStore
from dermaflow.protocols import Record
from dermaflow.protocols.disk import replace_whole

if TYPE_CHECKING:
    from pydicom import Dataset
    from pynetdicom.association import Association

    from dermaflow.clinic.cases import Case

TIMEOUT_S = 30
REJECTION_NOTE = "1.2.840.10008.5.1.4.1.1.88.59"
SOP_CLASSES = (
    "1.2.840.10008.5.1.4.1.1.77.1.7",  # Dermoscopic Photography Image
    "1.2.840.10008.5.1.4.1.1.6.1",  # Ultrasound Image
    "1.2.840.10008.5.1.4.1.1.66.4",  # Segmentation
    "1.2.840.10008.5.1.4.1.1.88.33",  # Comprehensive SR
    REJECTION_NOTE,
)


class RefusedError(ValueError):
    """The archive answered, and would not take something."""


class Offer(Record):
    """An object that has left. Even with no answer, the archive may hold it."""

    filing: int
    sop_class: str
    series: str
    instance: str
    stored: bool = False


class Ledger(Record):
    version: Literal[1] = 1
    delivered: str | None = None
    """The digest of the exam's record when the archive last had all of it."""
    offers: dict[str, Offer] = Field(default_factory=dict)


class Outbox:
    def __init__(self, store: ExamStore, name: str, log: Logger) -> None:
        self._store = store
        self._ledger_name = f"outbox-{name}.json"
        self._log = log

    def add(self, exam: str) -> None:
        if not self._store.is_deleted(exam):
            with suppress(FileNotFoundError):
                self._path(exam).touch(0o600)

    def exams(self) -> list[str]:
        """All that were ever queued, oldest first."""
        return [exam for exam in reversed(self._store.ids()) if self._path(exam).exists()]

    def state(self, exam: str) -> Literal["done", "unsettled", "due"]:
        if self._store.is_deleted(exam) or not self._path(exam).exists():
            return "done"
        if not self._store.record(exam).settled:
            return "unsettled"
        return "done" if self._read(exam).delivered == self._digest(exam) else "due"

    def deliver(self, exam: str, peer: Peer) -> bool:
        """Sends what the archive lacks. Returns False if the exam changed on its way.

        Raises ConnectionError or `RefusedError`.
        """
        with peer.association(SOP_CLASSES, TIMEOUT_S) as link:
            from dermaflow.clinic.cases import cases_in
            from dermaflow.clinic.dicom.objects import objects_of
            from dermaflow.protocols.session import Session

            digest, refusals = self._digest(exam), []
            with Session(self._store.session_path(exam)) as session:
                session.require_whole()
                case = cases_in(session)[0]
                self._take_back(case, link)
                for _, dataset in objects_of(case):
                    if self._store.is_deleted(exam) or self._digest(exam) != digest:
                        return False  # What is left may be of the wrong patient.
                    refusals += self._offer(case, dataset, link)
        if refusals:
            raise RefusedError(f"{peer} {' and '.join(dict.fromkeys(refusals))}")
        self._write(exam, self._read(exam).model_copy(update={"delivered": digest}))
        return True

    def _offer(self, case: "Case", dataset: "Dataset", link: "Association") -> list[str]:
        """Returns why the object was refused, if it was."""
        exam, instance = case.exam.id, str(dataset.SOPInstanceUID)
        if (earlier := self._read(exam).offers.get(instance)) and earlier.stored:
            return []
        if not _takes(link, dataset.SOPClassUID):
            return [f"does not take {dataset.SOPClassUID.name}"]
        offer = Offer(
            filing=len(case.patients) - 1,
            sop_class=dataset.SOPClassUID,
            series=dataset.SeriesInstanceUID,
            instance=instance,
        )
        self._note(exam, offer)
        if refusal := _send(link, dataset):
            return [refusal]
        self._note(exam, offer.model_copy(update={"stored": True}))
        return []

    def _take_back(self, case: "Case", link: "Association") -> None:
        from dermaflow.clinic.dicom.rejection import rejection_note
        from dermaflow.clinic.dicom.study import Study

        exam = case.exam.id
        for filing in range(len(case.patients) - 1):
            ledger = self._read(exam)
            if not (wrong := [each for each in ledger.offers.values() if each.filing == filing]):
                continue
            note = rejection_note(Study(case, filing), wrong)
            is_told = _takes(link, REJECTION_NOTE) and not _send(link, note)
            self._log.warning(
                f"exam {exam} was sent before its patient was corrected, and the archive"
                f" {'took' if is_told else 'refused'} a rejection note: have someone check that"
                f" it no longer shows that exam in study {note.StudyInstanceUID}"
            )
            rest = {uid: each for uid, each in ledger.offers.items() if each.filing != filing}
            self._write(exam, Ledger(offers=rest))

    def _note(self, exam: str, offer: Offer) -> None:
        self._write(exam, Ledger(offers=self._read(exam).offers | {offer.instance: offer}))

    def _digest(self, exam: str) -> str:
        return xxhash.xxh3_64_hexdigest(self._store.record(exam).model_dump_json().encode())

    def _path(self, exam: str) -> Path:
        return self._store.session_path(exam).with_name(self._ledger_name)

    def _read(self, exam: str) -> Ledger:
        return Ledger.model_validate_json(self._path(exam).read_bytes() or b"{}")

    def _write(self, exam: str, ledger: Ledger) -> None:
        if not self._store.is_deleted(exam):
            replace_whole(self._path(exam), ledger.model_dump_json(indent=1).encode())


def _takes(link: "Association", sop_class: str) -> bool:
    return any(context.abstract_syntax == sop_class for context in link.accepted_contexts)


def _send(link: "Association", dataset: "Dataset") -> str | None:
    """Returns why the archive refused the object, or None once it is stored."""
    from pynetdicom.status import code_to_category

    code = link.send_c_store(dataset).get("Status") if link.is_established else None
    if code is None:
        raise ConnectionError("the archive stopped answering")
    if code_to_category(code) in ("Success", "Warning"):
        return None
    return f"refused {dataset.SOPClassUID.name} with status {code:#06x}"
