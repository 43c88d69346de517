"""Finds past exams, and a lesion's earlier visits, from their summaries alone."""

import unicodedata
from contextlib import suppress

from dermaflow.clinic.records import ExamRecord
from dermaflow.clinic.store import SUMMARY, ExamStore
from dermaflow.protocols.exams import Exam, Patient, Site


class Catalogue:
    """Reads a summary again only when its file has changed."""

    def __init__(self, store: ExamStore) -> None:
        self.store = store
        self._known: dict[str, tuple[tuple[int, int], ExamRecord]] = {}

    def search(self, query: str) -> tuple[list[ExamRecord], list[str]]:
        """The exams that hold every word, newest first, and the ids of any that cannot be read."""
        wanted = _folded(query).split()
        records, unreadable = self._read()
        return [each for each in records if all(w in _text(each.exam) for w in wanted)], unreadable

    def earlier(self, exam: Exam) -> list[tuple[ExamRecord, Site]]:
        """Every lesion of the same patient's earlier exams, newest first."""
        return [
            (record, site)
            for record in self._read()[0]
            if _same_patient(record.exam.patient, exam.patient)
            and record.exam.started_ns < exam.started_ns
            # A rehearsal on simulated devices is no visit of a real patient.
            if not exam.captures or record.exam.simulated == exam.simulated
            for site in record.exam.lesions
        ]

    def _read(self) -> tuple[list[ExamRecord], list[str]]:
        known, unreadable = {}, []
        for name in self.store.ids():
            stamp, old = self._stamp(name), self._known.get(name)
            try:
                known[name] = old if old and old[0] == stamp else (stamp, self.store.record(name))
            except (OSError, ValueError):
                unreadable.append(name)
        self._known = known
        return [record for _, record in known.values()], unreadable

    def _stamp(self, name: str) -> tuple[int, int]:
        with suppress(OSError):
            status = self.store.session_path(name).with_name(SUMMARY).stat()
            return status.st_ino, status.st_mtime_ns
        return 0, 0


def same_site(one: Site, other: Site) -> bool:
    return _folded(one.body_site).split() == _folded(other.body_site).split()


def _same_patient(one: Patient, other: Patient) -> bool:
    """A mistyped id may be someone else's, which a second birth date gives away."""
    return one.id == other.id and len({one.birth_date, other.birth_date} - {None}) < 2


def _text(exam: Exam) -> str:
    patient, day = exam.patient, f"{exam.id[:4]}-{exam.id[4:6]}-{exam.id[6:8]}"
    return _folded(f"{patient.id} {patient.name} {patient.birth_date or ''} {day} {exam.id}")


def _folded(text: str) -> str:
    """Without letter case or accents, which people type as they please."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
