"""The folder of exams. Each has its session, and a summary that makes listing them quick."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from dermaflow.clinic.records import ExamRecord, read_records
from dermaflow.protocols.exams import Change
from dermaflow.protocols.messages import EXAM_ID

SESSION, SUMMARY, DELETED = "exam.h5", "exam.json", "deleted.json"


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

    def record(self, exam: str) -> ExamRecord:
        """From the summary or, without a sound one, from the session, which is the authority."""
        from dermaflow.protocols.session import Session

        path = self.session_path(exam)
        with suppress(OSError, ValueError):
            return ExamRecord.model_validate_json(path.with_name(SUMMARY).read_bytes())
        if not path.exists():
            raise ValueError(f"there is no exam {exam}")
        with Session(path) as session:
            for record in read_records(session):
                return record
        raise ValueError(f"{path} holds no exam")

    def save_summary(self, record: ExamRecord) -> None:
        path = self.session_path(record.exam.id).with_name(SUMMARY)
        _write_whole(path, record.model_dump_json(indent=1))

    def delete(self, exam: str, change: Change) -> None:
        """Leaves only who deleted it, and when."""
        folder = self.session_path(exam).parent
        _write_whole(folder / DELETED, change.model_dump_json(indent=1))
        for path in [folder / SESSION, *folder.iterdir()]:
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != DELETED:
                path.unlink(missing_ok=True)

    def is_deleted(self, exam: str) -> bool:
        return self.session_path(exam).with_name(DELETED).exists()


def _write_whole(path: Path, text: str) -> None:
    nascent = path.with_name(f".{path.name}")
    nascent.touch(0o600)
    with nascent.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    nascent.replace(path)
