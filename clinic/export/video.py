"""Frames as MP4 files that play at the speed at which they were taken."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from dermaflow.clinic.export.naming import Naming
from dermaflow.clinic.export.shots import Shot
from dermaflow.clinic.outputs import Cell
from dermaflow.imaging.drawing import mark_simulated
from dermaflow.imaging.video import write_video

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
    write_video(path, _frames(clip, np.cumsum(holds_s) * fps), "mp4v", fps, exact=True)


def _frames(clip: list[Shot], ends: NDArray[np.float64]) -> Iterator[NDArray[np.uint8]]:
    """Every shot is shown, and one before a gap is repeated so that the clock stays right."""
    height, width = clip[0].picture()[0].shape[:2]
    written = 0
    for shot, end in zip(clip, ends, strict=True):
        repeats = max(1, round(end) - written)
        yield from [_fitted(shot, width, height)] * repeats
        written += repeats


def _fitted(shot: Shot, width: int, height: int) -> NDArray[np.uint8]:
    picture = Image.fromarray(shot.picture()[0]).convert("RGB")
    if picture.size != (width, height):
        picture = ImageOps.pad(picture, (width, height))
    if shot.origin.simulated:
        mark_simulated(picture)
    return np.asarray(picture)
