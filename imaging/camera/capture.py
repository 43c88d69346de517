"""Opens USB cameras and network streams, and keeps them drained."""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import cv2

from dermaflow.imaging.camera.addresses import masked
from dermaflow.imaging.camera.discovery import find_camera
from dermaflow.imaging.video import RawFrame, granted_mode, keep_jpegs, read_raw

Facts = dict[str, str | float]

OPEN_TIMEOUT_S = 8

# Each manual control, and the switch for its automatic one with the value that turns that off.
_CONTROLS = {
    "exposure": (cv2.CAP_PROP_EXPOSURE, cv2.CAP_PROP_AUTO_EXPOSURE, 1),
    "white_balance_k": (cv2.CAP_PROP_WB_TEMPERATURE, cv2.CAP_PROP_AUTO_WB, 0),
    "focus": (cv2.CAP_PROP_FOCUS, cv2.CAP_PROP_AUTOFOCUS, 0),
}


@dataclass(frozen=True)
class Connection:
    capture: cv2.VideoCapture
    facts: Facts
    """What the device really does, read back from it."""
    refused: list[str] = field(default_factory=list)
    """In words, each request that it did not grant."""


def open_stream(url: str, stall_s: float) -> Connection:
    timeouts = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_S * 1000),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(stall_s * 1000)),
        *(cv2.CAP_PROP_N_THREADS, 1),  # Each further decoding thread holds back a frame.
    ]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, timeouts)
    if not capture.isOpened():
        raise OSError(f"no video from {masked(url)}: check the address, password and network")
    keep_jpegs(capture)
    return Connection(capture, {"device": masked(url)} | granted_mode(capture))


class UsbCamera:
    """Opens the camera that `wanted` names and, from then on, only that one."""

    def __init__(self, wanted: str, requests: Mapping[str, str | float]) -> None:
        self._wanted = wanted
        self._name: str | None = None
        self._requests = requests

    def open(self) -> Connection:
        capture = self._open_device()
        if not capture.isOpened():
            raise OSError(f"cannot open the camera {self._wanted!r}: is another program using it?")
        self._configure(capture)
        facts: Facts = {"device": self._wanted, "name": self._name or ""} | granted_mode(capture)
        for name, (control, automatic, off) in _CONTROLS.items():
            facts[name] = capture.get(control)
            # A driver may take a manual value, and go on overriding it.
            if capture.get(automatic) not in (off, -1):  # -1: it has no such switch.
                facts[name] = "automatic"
        if facts["format"] == "MJPG" and sys.platform == "linux":
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        refused = [
            f"asked for {name} {_words(value)}, got {_words(facts[name])}"
            for name, value in self._requests.items()
            if not _agree(value, facts[name])
        ]
        return Connection(capture, facts, refused)

    def _open_device(self) -> cv2.VideoCapture:
        if sys.platform != "linux":
            if not self._wanted.isdecimal():
                raise OSError("on this system, a USB camera is chosen by its number: 0, 1, ...")
            return cv2.VideoCapture(int(self._wanted))
        camera = find_camera(self._wanted)
        if self._name not in (None, camera.name):
            raise OSError(f"{camera.path} is now {camera.name!r}; waiting for {self._name!r}")
        self._wanted, self._name = str(camera.path), camera.name
        return cv2.VideoCapture(self._wanted, cv2.CAP_V4L2)

    def _configure(self, capture: cv2.VideoCapture) -> None:
        # The format comes first, since the sizes and rates on offer depend on it.
        code = cv2.VideoWriter.fourcc(*str(self._requests["format"]).ljust(4))
        capture.set(cv2.CAP_PROP_FOURCC, code)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, float(self._requests["width"]))
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, float(self._requests["height"]))
        capture.set(cv2.CAP_PROP_FPS, float(self._requests["fps"]))
        for name, (control, automatic, off) in _CONTROLS.items():
            if name in self._requests:
                capture.set(automatic, off)
                capture.set(control, float(self._requests[name]))


def _words(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _agree(asked: str | float, got: str | float) -> bool:
    if isinstance(asked, str) or isinstance(got, str):
        return asked == got
    return abs(asked - got) < 0.1  # 29.97 frames a second will do for 30.


class Drain:
    """Reads a device on a thread of its own and keeps the newest frame, so that none grows old.

    `connection` is None until the device is open.
    """

    def __init__(self, connect: Callable[[], Connection], stall_s: float) -> None:
        self.connection: Connection | None = None
        self.skipped = 0
        self._stall_s = stall_s
        self._deadline = time.monotonic() + OPEN_TIMEOUT_S + stall_s
        self._newest: RawFrame | None = None
        self._error: OSError | None = None
        self._closing = False
        self._news = threading.Condition()
        self._thread = threading.Thread(target=self._read, args=(connect,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._thread.join(0.5)

    @property
    def holds_device(self) -> bool:
        return self._thread.is_alive()

    def take(self, timeout_s: float) -> RawFrame | None:
        """The newest frame, once. Raises OSError when the device is lost or has gone quiet."""
        with self._news:
            self._news.wait_for(lambda: self._newest or self._error, timeout_s)
            frame, self._newest = self._newest, None
        if not frame and self._error:
            raise self._error
        if not frame and time.monotonic() > self._deadline:
            raise OSError("the camera has stopped sending frames")
        return frame

    def _read(self, connect: Callable[[], Connection]) -> None:
        error = OSError("the connection to the camera was lost")
        try:
            self.connection = connect()
            while not self._closing and (frame := read_raw(self.connection.capture)):
                self._deadline = time.monotonic() + self._stall_s
                with self._news:
                    self.skipped += self._newest is not None
                    self._newest = frame
                    self._news.notify()
        except OSError as cause:
            error = cause
        except cv2.error:  # Its text may quote the address, with the password.
            error = OSError("the camera's driver failed")
        finally:
            if self.connection:
                self.connection.capture.release()
            with self._news:
                self._error = error
                self._news.notify()
