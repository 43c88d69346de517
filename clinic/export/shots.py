"""Finds the frames that an export takes, and says whose each is."""

import errno
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dermaflow.clinic.cases import image_streams, recording_id
from dermaflow.clinic.encoding import as_sent
from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import SESSION, ExamStore
from dermaflow.clinic.views import bmode_of, in_proportion
from dermaflow.protocols import Frame, Origin, Scan
from dermaflow.protocols.exams import Exam, Site
from dermaflow.protocols.messages import Modality
from dermaflow.protocols.session import Session


@dataclass(frozen=True)
class Shot:
    """One recorded frame, whose pixels are read only if they are wanted."""

    session: Session
    position: int
    stream: str
    modality: Modality
    origin: Origin
    exam: Exam | None
    site: Site | None
    """Known for a capture only."""

    @property
    def owner(self) -> str:
        """The id of its exam or, between exams, of its recording."""
        return self.exam.id if self.exam else recording_id(self.session)

    def is_rejected(self) -> bool:
        """Whether it is a capture that was found unfit to be scored."""
        for capture in self.site.kept if self.site else ():
            if capture.origin == self.origin:
                finding = read_evidence(self.session, capture).finding
                return finding is not None and finding.status == "rejected"
        return False

    def taken(self) -> Frame | Scan:
        message = as_sent(self.session.entry(self.position).message())
        if not isinstance(message, Frame | Scan):
            raise ValueError(f"{self.session.path}: {self.stream} holds what is no picture")
        return message

    def picture(self) -> tuple[NDArray[np.uint8], float | None]:
        """RGB, or grey B-mode, and the mm of a pixel where that is known."""
        taken = self.taken()
        if isinstance(taken, Scan):
            pixels, spacing_mm = in_proportion(bmode_of(self.session, taken))
            return pixels, round(spacing_mm[0], 7) if spacing_mm else None
        return taken.pixels, taken.mm_per_pixel


def find_sessions(path: Path) -> list[Path]:
    """A session, an exam's folder, or every exam in a folder of exams, oldest first."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(path))
    if not path.is_dir():
        return [path]
    if (path / SESSION).exists():
        return [path / SESSION]
    store = ExamStore(path)
    if not (found := [store.session_path(exam) for exam in reversed(store.ids())]):
        raise ValueError(f"{path} holds no exams: name a session's file, or the exams folder")
    return found


def shots_in(session: Session) -> Iterator[Shot]:
    """Every frame in order of time, less the captures that were retaken."""
    exams = [record.exam for record in read_records(session)]
    captures = {c.origin: (e, site) for e in exams for site in e.lesions for c in site.kept}
    streams = image_streams(session)
    for position in session.select(streams).tolist():
        entry = session.entry(position)
        if entry.stored()[1].size == 0:  # A failure, which stands where a frame could not be made.
            continue
        origin, stream = entry.origin(), session.streams[entry.stream]
        if not origin.is_capture:
            yield Shot(session, position, stream, streams[stream], origin, _at(exams, origin), None)
        elif origin in captures:
            yield Shot(session, position, stream, streams[stream], origin, *captures.pop(origin))


def _at(exams: list[Exam], origin: Origin) -> Exam | None:
    begun = [exam for exam in exams if exam.started_ns <= origin.time_ns]
    exam = max(begun, key=lambda exam: exam.started_ns, default=None)
    return exam if exam and (exam.ended_ns is None or origin.time_ns < exam.ended_ns) else None
