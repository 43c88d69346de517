"""Reads and writes video files, and holds what they have in common with live cameras."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.pictures import check_size, decode_picture

# FFmpeg and OpenCV print file names and addresses, passwords included, straight to the terminal.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
_CONTAINERS = (
    "mov,avi,matroska,asf,flv,ogg,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,mpjpeg,jpeg_pipe"
)
"""FFmpeg goes by content, not by suffix, and its playlists would have it open other files."""


@dataclass(frozen=True)
class RawFrame:
    """A frame as OpenCV hands it over: BGR pixels, or the bytes of a JPEG."""

    data: NDArray[np.uint8]

    @property
    def jpeg(self) -> NDArray[np.uint8] | None:
        return None if self.data.ndim == 3 else self.data.ravel()

    def rgb(self) -> NDArray[np.uint8]:
        if self.jpeg is not None:
            return decode_picture(self.jpeg)
        return np.asarray(cv2.cvtColor(self.data, cv2.COLOR_BGR2RGB))


def read_raw(capture: cv2.VideoCapture) -> RawFrame | None:
    """The next frame, or None if there are no more."""
    delivered, data = capture.read()
    return RawFrame(np.asarray(data)) if delivered and data is not None else None


def format_name(code: float) -> str:
    """A four-character code such as MJPG, from the number that stands for it."""
    return (int(code) & 0xFFFFFFFF).to_bytes(4, "little").decode("latin-1").strip("\0 ").upper()


def keep_jpegs(capture: cv2.VideoCapture) -> None:
    """Has FFmpeg hand over the frames of a Motion JPEG stream undecoded, unless it is rotated."""
    is_mjpeg = format_name(capture.get(cv2.CAP_PROP_FOURCC)) in ("MJPG", "JPEG")
    if is_mjpeg and not capture.get(cv2.CAP_PROP_ORIENTATION_META):
        capture.set(cv2.CAP_PROP_FORMAT, -1)


def granted_mode(capture: cv2.VideoCapture) -> dict[str, str | float]:
    return {
        "format": format_name(capture.get(cv2.CAP_PROP_FOURCC)),
        "width": round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        "height": round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        "fps": round(capture.get(cv2.CAP_PROP_FPS), 2),
    }


def opencv_name(path: Path) -> Any:
    """As bytes: OpenCV crashes on a str that is not valid UTF-8."""
    return os.fsencode(path.absolute())


def write_video(
    path: Path, frames: Iterable[NDArray[np.uint8]], codec: str, fps: float, *, exact: bool = False
) -> None:
    """`frames` are RGB, and at least one. `codec` is a four-character code.

    `exact` is for a container that stores its number of frames, as MP4 does. Others estimate it.
    """
    first = next(frames := iter(frames))
    # The encoder would cut an odd row or column off, so the last one is repeated.
    below, beside = (side % 2 for side in first.shape[:2])
    size = first.shape[1] + beside, first.shape[0] + below
    fourcc = cv2.VideoWriter.fourcc(*codec)
    writer = cv2.VideoWriter(opencv_name(path), cv2.CAP_FFMPEG, fourcc, fps, size)
    if not writer.isOpened():
        raise ValueError(f"{codec} cannot encode {size[0]} x {size[1]} at {fps:g} frames/s")
    try:
        for count, frame in enumerate(chain([first], frames), 1):
            if frame.shape != first.shape:
                raise ValueError(f"the picture changes size at frame {count}")
            bgr = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
            writer.write(cv2.copyMakeBorder(bgr, 0, below, 0, beside, cv2.BORDER_REPLICATE))
    finally:
        writer.release()
    # The writer reports no errors, not even a full disk.
    stored = _open_file(path).get(cv2.CAP_PROP_FRAME_COUNT)
    if stored != count if exact else stored < max(count - 1, 1):
        raise OSError("the video could not be written in full: is the disk full?")


def _open_file(path: Path) -> cv2.VideoCapture:
    before = os.environ.get(_OPTIONS)  # The user's, for a network camera.
    os.environ[_OPTIONS] = f"format_whitelist;{_CONTAINERS}"
    try:
        return cv2.VideoCapture(opencv_name(path), cv2.CAP_FFMPEG)
    finally:
        del os.environ[_OPTIONS]
        os.environ.update({_OPTIONS: before} if before else {})


class Video:
    """An open video file. Iterating gives its frames, upright, once."""

    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # OpenCV would not say why a file cannot be opened.
        self._capture = _open_file(path)
        if not self._capture.isOpened():
            raise ValueError("not a video, or it is damaged or truncated")
        self.mode = granted_mode(self._capture)
        self.fps = float(self.mode["fps"]) or 25
        check_size(int(self.mode["width"]), int(self.mode["height"]))
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        keep_jpegs(self._capture)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()

    def __iter__(self) -> Iterator[RawFrame]:
        """Raises ValueError, after the last frame that there is, if the file was cut short."""
        promised = round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        count, reached = 0, 0.0
        while frame := read_raw(self._capture):
            count += 1
            # At a varying frame rate, the promised count is only the duration in other units.
            reached = max(reached, count, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3 * self.fps)
            yield frame
        if not count:
            raise ValueError("the video has no frame that can be decoded")
        # Sound may run on a little after the last frame.
        if promised - reached > min(self.fps / 2, 2 + promised / 10):
            raise ValueError(f"the video is truncated: it ends after {count} of {promised} frames")
