"""Frames as MP4 files that play at the speed at which they were taken."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from dermaflow.clinic.export.files import Cell
from dermaflow.clinic.export.naming import Naming
from dermaflow.clinic.export.shots import Shot
from dermaflow.imaging.drawing import AMBER, SLATE, label, text_size
from dermaflow.imaging.video import opencv_name

LONGEST_HOLD_S = 2.0
"""How long a capture is shown, and the most that a pause in a recording lasts."""
SLOWEST_FPS, FASTEST_FPS = 5, 120


def write_videos(shots: Sequence[Shot], folder: Path, naming: Naming) -> Iterator[dict[str, Cell]]:
    """A file for each exam and device: its recording or, if it has none, its captures in turn."""
    clips: dict[tuple[str, str, bool], list[Shot]] = defaultdict(list)
    for shot in shots:
        clips[shot.owner, shot.origin.source, shot.origin.is_capture].append(shot)
    stems: list[str] = []
    for (owner, source, of_captures), clip in clips.items():
        if of_captures and (owner, source, False) in clips:
            continue
        stems.append(naming.stem(clip[0], clip[0].modality))
        twins = stems.count(stems[-1])
        name = f"{stems[-1]}{f'_{twins}' if twins > 1 else ''}.mp4"
        _write(folder / name, clip, of_captures)
        yield {"file": name, **naming.row(replace(clip[0], site=None))}


def _write(path: Path, clip: list[Shot], of_captures: bool) -> None:
    gaps_s = np.diff([shot.origin.time_ns for shot in clip]) / 1e9
    if of_captures or not len(gaps_s):
        holds_s = np.full(len(clip), LONGEST_HOLD_S)
    else:
        holds_s = np.append(gaps_s, np.median(gaps_s)).clip(1 / FASTEST_FPS, LONGEST_HOLD_S)
    fps = max(SLOWEST_FPS, round(1 / float(np.median(holds_s))))
    height, width = (side + side % 2 for side in clip[0].picture()[0].shape[:2])  # As MPEG needs.
    writer = cv2.VideoWriter(
        opencv_name(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, (width, height)
    )
    if not writer.isOpened():
        raise OSError(f"a video of {width} by {height} pixels cannot be written")
    written = 0
    try:
        for shot, until_s in zip(clip, np.cumsum(holds_s), strict=True):
            # Every frame is shown, and one before a gap is repeated so that the clock stays right.
            repeats = max(1, round(until_s * fps) - written)
            bgr = _fitted(shot, width, height)
            for _ in range(repeats):
                writer.write(bgr)
            written += repeats
    finally:
        writer.release()
    # OpenCV says nothing of a full disk.
    if cv2.VideoCapture(opencv_name(path), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != written:
        raise OSError("the video was cut short: is the disk full?")


def _fitted(shot: Shot, width: int, height: int) -> cv2.typing.MatLike:
    picture = Image.fromarray(shot.picture()[0]).convert("RGB")
    if picture.size != (width, height):
        picture = ImageOps.pad(picture, (width, height))
    if shot.origin.simulated:
        size = text_size(width)
        label(picture, "SIMULATED", (width - size // 2, size // 2), size, "right", SLATE, AMBER)
    return cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)
