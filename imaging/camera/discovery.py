"""Lists the cameras of a Linux machine, under names that survive a reboot (Video4Linux2)."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from dermaflow.imaging.files import natural_order

DEV = Path("/dev")

# Request numbers and structure layouts, as in <linux/videodev2.h>.
_QUERYCAP = 0x80685600, struct.Struct("16x32s32x8xI12x")  # card, device_caps
_ENUM_FMT = 0xC0405602, struct.Struct("II36x4s16x")  # index, type, pixelformat
_ENUM_FRAMESIZES = 0xC02C564A, struct.Struct("I4sI6I8x")  # index, format, type, size
_ENUM_FRAMEINTERVALS = 0xC034564B, struct.Struct("I4sIII2I24x")  # ..., w, h, type, interval
_VIDEO_CAPTURE = 1
_DISCRETE = 1


@dataclass(frozen=True)
class Mode:
    format: str
    width: int
    height: int
    fps: float
    """The highest rate at this size."""


@dataclass(frozen=True)
class Camera:
    name: str
    node: Path
    """Such as /dev/video0, which another camera may have tomorrow."""
    path: Path
    """A link that names the camera itself or, failing that, its socket."""
    modes: tuple[Mode, ...] = ()
    problem: str | None = None


def list_cameras() -> list[Camera]:
    """Every device that can capture video. Elsewhere than on Linux, none is found."""
    links = [*sorted(DEV.glob("v4l/by-path/*")), *sorted(DEV.glob("v4l/by-id/*"))]
    stable = {link.resolve(): link for link in links}
    nodes = sorted(DEV.glob("video[0-9]*"), key=natural_order)
    cameras = (_inspect(node, stable.get(node.resolve(), node)) for node in nodes)
    return [camera for camera in cameras if camera]


def find_camera(wanted: str) -> Camera:
    """The one camera with this path, number or name, or a part of the name. Never another."""
    cameras = list_cameras()
    if wanted.isdecimal() or Path(wanted).is_absolute():
        node = DEV / f"video{wanted}" if wanted.isdecimal() else Path(wanted)
        matches = [camera for camera in cameras if camera.node.resolve() == node.resolve()]
    else:
        matches = [camera for camera in cameras if wanted.casefold() in camera.name.casefold()]
    if len(matches) > 1:
        paths = ", ".join(str(camera.path) for camera in matches)
        raise OSError(f"{wanted!r} fits {len(matches)} cameras; give one of these paths: {paths}")
    if not matches:
        present = "; ".join(camera.problem or camera.name for camera in cameras) or "none"
        raise OSError(f"the camera {wanted!r} is not connected (cameras found: {present})")
    if matches[0].problem:
        raise OSError(matches[0].problem)
    return matches[0]


def _inspect(node: Path, path: Path) -> Camera | None:
    try:
        device = os.open(node, os.O_RDWR | os.O_NONBLOCK)
    except PermissionError:
        problem = f"no permission to open {node}: add this user to the group 'video'"
        return Camera(node.name, node, path, problem=problem)
    except OSError:  # Unplugged this moment.
        return None
    try:
        card, capabilities = _ask(device, _QUERYCAP, b"", 0) or (b"", 0)
        if not capabilities & _VIDEO_CAPTURE:  # A USB camera has a second node, for metadata.
            return None
        name = card.rstrip(b"\0").decode(errors="replace")
        return Camera(name, node, path, tuple(_modes(device)))
    finally:
        os.close(device)


def _modes(device: int) -> Iterator[Mode]:
    for _, _, code in _enumerate(device, _ENUM_FMT, _VIDEO_CAPTURE, b""):
        for _, _, kind, *size in _enumerate(device, _ENUM_FRAMESIZES, code, *[0] * 7):
            # Of a range of sizes (least, most and step, for each axis), the largest.
            width, height = size[:2] if kind == _DISCRETE else size[1::3]
            intervals = _enumerate(device, _ENUM_FRAMEINTERVALS, code, width, height, 0, 0, 0)
            rates = [frames / seconds for *_, seconds, frames in intervals if seconds]
            yield Mode(code.decode().strip(), width, height, round(max(rates, default=0), 2))


def _enumerate(
    device: int, request: tuple[int, struct.Struct], *fields: int | bytes
) -> Iterator[tuple[Any, ...]]:
    for index in count():
        if not (answer := _ask(device, request, index, *fields)):
            return
        yield answer


def _ask(
    device: int, request: tuple[int, struct.Struct], *fields: int | bytes
) -> tuple[Any, ...] | None:
    import fcntl  # Windows has none.

    number, layout = request
    try:
        return layout.unpack(fcntl.ioctl(device, number, layout.pack(*fields)))
    except OSError:
        return None
