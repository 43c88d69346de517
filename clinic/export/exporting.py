"""Chooses the frames of an export, writes them, and lists them in a table."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dermaflow.clinic.export.naming import Naming
from dermaflow.clinic.export.pictures import write_pictures, write_scans
from dermaflow.clinic.export.shots import Shot, find_sessions, shots_in
from dermaflow.clinic.export.video import write_videos
from dermaflow.clinic.outputs import Cell, new_files, write_table
from dermaflow.protocols.messages import Modality
from dermaflow.protocols.session import Session

Kind = Literal["pictures", "video", "training"]
_NAMES: dict[Kind, tuple[str, str]] = {
    "pictures": ("pictures", "pictures.csv"),
    "video": ("videos", "videos.csv"),
    "training": ("images", "labels.csv"),
}


@dataclass(frozen=True)
class Request:
    kind: Kind = "pictures"
    deidentified: bool = False
    modality: Modality | None = None
    """Unset: both, or dermoscopy for a training set."""
    all_frames: bool = False
    """Pictures of an exam's continuous recording too, and not only of its captures."""
    train_on_simulated: bool = False


@dataclass
class Outcome:
    folder: Path
    table: Path
    files: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """How many frames, by reason."""


def export_sessions(source: Path, out: Path, request: Request) -> Outcome:
    """Writes everything or, if anything goes wrong, nothing."""
    folder, table = _NAMES[request.kind]
    outcome, naming = Outcome(out / folder, out / table), Naming(request.deidentified)
    write = write_videos if request.kind == "video" else write_pictures
    if (request.kind, request.modality) == ("training", "ultrasound"):
        write = write_scans
    sessions = find_sessions(source)
    rows: list[dict[str, Cell]] = []
    with new_files(out, (folder, table)) as staging:
        (staging / folder).mkdir()
        for path in sessions:
            with Session(path) as session:
                session.require_whole()
                shots = _chosen(list(shots_in(session)), request, outcome.left_out)
                for row in write(shots, staging / folder, naming):
                    rows.append(row | {"file": f"{folder}/{row['file']}"})
        if not rows:
            why = "; ".join(f"{count} {reason}" for reason, count in outcome.left_out.items())
            raise ValueError(f"{source} holds nothing to export{f': {why}' if why else ''}")
        # By name, because the order of time would say something about de-identified exams.
        rows.sort(key=lambda row: str(row["file"]))
        columns = ["file", *naming.columns]
        if request.kind == "training":
            rows = [row | {"image": row["file"], "label": row["histology"]} for row in rows]
            columns = ["image", "label", *(name for name in naming.columns if name != "histology")]
        write_table(staging / table, rows, columns)
    outcome.files = len(rows)
    return outcome


def _chosen(shots: list[Shot], request: Request, left_out: Counter[str]) -> list[Shot]:
    modality = request.modality or ("dermoscopy" if request.kind == "training" else None)
    has_captures = any(shot.site for shot in shots)
    shots = [shot for shot in shots if modality in (None, shot.modality)]
    if request.kind == "training":
        reasons = [(shot, _unfit_for_training(shot, request)) for shot in shots]
        left_out.update(reason for _, reason in reasons if reason)
        return [shot for shot, reason in reasons if not reason]
    if request.kind == "pictures" and has_captures and not request.all_frames:
        return [shot for shot in shots if shot.site]
    return shots


def _unfit_for_training(shot: Shot, request: Request) -> str | None:
    if not shot.site:
        return "not captured in an exam"
    if not shot.site.histology:
        return "with no histology entered"
    if shot.origin.simulated and not request.train_on_simulated:
        return "simulated (--with-simulated keeps those)"
    if shot.is_rejected():
        return "rejected as unfit when taken"
    return None
