"""Keeps the frames that a capture may take: the sharpest picture, and the newest scan."""

from collections import deque
from pathlib import Path

from dermaflow.imaging.files import PICTURE_SUFFIXES
from dermaflow.protocols import Frame, Origin, Scan

RECENT_NS = 10**9
MOST_FRAMES = 6
"""Frames that wait to be the sharpest once sharper ones have aged. Each holds a slot."""


class Shutter:
    def __init__(self) -> None:
        self._frames: deque[Frame] = deque()
        self._scan: Scan | None = None
        self._since_ns = 0

    def reset(self, now_ns: int) -> None:
        """Nothing captured before now may be taken, even if it has yet to arrive."""
        self._frames.clear()
        self._scan, self._since_ns = None, now_ns

    def see_frame(self, frame: Frame) -> None:
        if frame.origin.time_ns < self._since_ns:
            return
        if is_photo(frame.origin):
            self._frames.clear()
        self._forget_before(frame.origin.time_ns - RECENT_NS)
        # An older frame that is no better can never again be the best, so merit falls along the
        # queue. When it is full the newest takes the last place: there is always a recent one.
        while self._frames and (
            _merit(self._frames[-1]) <= _merit(frame) or len(self._frames) >= MOST_FRAMES
        ):
            self._frames.pop()
        self._frames.append(frame)

    def see_scan(self, scan: Scan) -> None:
        if scan.origin.time_ns >= self._since_ns:
            self._scan = scan

    def take_frame(self, now_ns: int) -> Frame | None:
        """The sharpest fit frame of the last second or, if none was fit, the sharpest of them."""
        if not (self._frames and is_photo(self._frames[0].origin)):
            self._forget_before(now_ns - RECENT_NS)
        # It leaves the queue, so that a retake is never the same picture.
        return self._frames.popleft() if self._frames else None

    def take_scan(self, now_ns: int) -> Scan | None:
        scan, self._scan = self._scan, None
        is_current = scan and (scan.origin.file or scan.origin.time_ns >= now_ns - RECENT_NS)
        return scan if is_current else None

    def _forget_before(self, time_ns: int) -> None:
        while self._frames and self._frames[0].origin.time_ns < time_ns:
            self._frames.popleft()


def is_photo(origin: Origin) -> bool:
    """A photo is no moment in a stream: it stands until the next one, or the next lesion."""
    return Path(origin.file or "").suffix.lower() in PICTURE_SUFFIXES


def _merit(frame: Frame) -> tuple[bool, float]:
    return (frame.quality.problem is None, frame.quality.sharpness) if frame.quality else (True, 0)
