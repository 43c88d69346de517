"""The folder of exams. Each has its session, and a summary that makes listing them quick."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from dermaflow.clinic.records import ExamRecord, read_records
from dermaflow.protocols.disk import replace_whole
from dermaflow.protocols.exams import Change
from dermaflow.protocols.messages import EXAM_ID

SESSION, SUMMARY, DELETED = "exam.h5", "exam.json", "deleted.json"
MOST_SUMMARY_BYTES = 64 << 20


def session_at(path: Path) -> Path:
    """An exam's folder stands for its session."""
    return path / SESSION if path.is_dir() else path


class ExamStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def ids(self) -> list[str]:
        """Newest first."""
        names = (path.parent.name for path in self.folder.glob(f"*/{SESSION}"))
        return sorted((name for name in names if re.fullmatch(EXAM_ID, name)), reverse=True)

    def session_path(self, exam: str) -> Path:
        if not re.fullmatch(EXAM_ID, exam):
            raise ValueError(f"{exam!r} is no exam's id")
        return self.folder / exam / SESSION

    def summary(self, exam: str) -> ExamRecord | None:
        path = self.session_path(exam).with_name(SUMMARY)
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= MOST_SUMMARY_BYTES:
                record = ExamRecord.model_validate_json(path.read_bytes())
                return record if record.exam.id == exam else None
        return None

    def record(self, exam: str) -> ExamRecord:
        """From the summary or, without a sound one, from the session, which is the authority."""
        from dermaflow.protocols.session import Session

        if summary := self.summary(exam):
            return summary
        if not (path := self.session_path(exam)).exists():
            raise ValueError(f"there is no exam {exam}")
        with Session(path) as session:
            for record in read_records(session):
                if record.exam.id == exam:
                    return record
        raise ValueError(f"{path} does not hold the exam {exam}")

    def save_summary(self, record: ExamRecord) -> None:
        path = self.session_path(record.exam.id).with_name(SUMMARY)
        replace_whole(path, record.model_dump_json(indent=1).encode())

    def delete(self, exam: str, change: Change) -> None:
        """Leaves only who deleted it, and when."""
        mark = self.session_path(exam).with_name(DELETED)
        text = change.model_dump_json(indent=1).encode()
        try:
            replace_whole(mark, text)
        except OSError:  # On a full disk, room for the text comes only with the deletion.
            mark.touch(0o600)
        _empty(mark.parent)
        replace_whole(mark, text)

    def finish_deletions(self) -> None:
        """Those that a kill or a power cut interrupted."""
        for mark in self.folder.glob(f"*/{DELETED}"):
            if re.fullmatch(EXAM_ID, mark.parent.name) and not mark.parent.is_symlink():
                _empty(mark.parent)

    def is_deleted(self, exam: str) -> bool:
        return self.session_path(exam).with_name(DELETED).exists()


def _empty(folder: Path) -> None:
    for path in [folder / SESSION, *folder.iterdir()]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != DELETED:
            path.unlink(missing_ok=True)
