"""USB cameras, against a stand-in for the kernel's driver and for OpenCV's use of it."""

import fcntl
import os
import struct
import sys
import threading
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest

from dermaflow.cli import graphs
from dermaflow.cli.commands.devices import devices
from dermaflow.imaging.camera import discovery
from dermaflow.nodes.camera.opencv import OpenCvCamera
from dermaflow.protocols import Failure
from dermaflow.runtime import Harness
from dermaflow.runtime.graph import Graph

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Video4Linux")

MODES = {b"MJPG": (1920, 1080, 30), b"YUYV": (1920, 1080, 6)}


class Bus:
    """A /dev in which each video node is a file that holds its camera's name."""

    def __init__(self, dev, jpeg):
        self.dev, self.jpeg = dev, jpeg
        self.formats = list(MODES)
        self.opened = []
        self.live = set()
        self.before_read = lambda: None
        (dev / "v4l/by-id").mkdir(parents=True)

    def plug(self, number, name, link=True):
        (self.dev / f"video{number}").write_text(name)
        (self.dev / f"video{number + 1}").write_text("")  # Its metadata node.
        if link:
            (self.dev / f"v4l/by-id/usb-{name}").symlink_to(self.dev / f"video{number}")

    def unplug_all(self):
        self.live.clear()
        for path in [*self.dev.glob("video*"), *self.dev.glob("v4l/*/*")]:
            path.unlink()

    def ioctl(self, device, request, asked):
        """Offsets are those of <linux/videodev2.h>."""
        assert len(asked) == request >> 16 & 0x3FFF
        answer, index = bytearray(asked), asked[0]
        match request & 0xFF:
            case 0:
                name = os.pread(device, 31, 0)
                struct.pack_into("32s", answer, 16, name)
                struct.pack_into("I", answer, 88, 1 if name else 0x800000)
            case 2 if index < len(self.formats):
                answer[44:48] = self.formats[index]
            case 74 if index == 0:
                struct.pack_into("3I", answer, 8, 1, *MODES[asked[4:8]][:2])
            case 75 if index == 0:
                struct.pack_into("3I", answer, 16, 1, 1, MODES[asked[4:8]][2])
            case _:
                raise OSError("invalid argument")
        return bytes(answer)


class Capture:
    """A camera that takes a manual white balance, and never leaves automatic exposure."""

    def __init__(self, bus, path):
        self.bus = bus
        self.numbers = count(1000 * len(bus.opened))
        self.values = {cv2.CAP_PROP_AUTO_EXPOSURE: 3, cv2.CAP_PROP_CONVERT_RGB: 1}
        bus.opened.append(Path(path).read_text())
        bus.live.add(self)

    def isOpened(self):  # noqa: N802
        return True

    def set(self, key, value):
        if key != cv2.CAP_PROP_AUTO_EXPOSURE:
            self.values[key] = value

    def get(self, key):
        asked = self.values[cv2.CAP_PROP_FOURCC].to_bytes(4, "little")
        code = asked if asked in self.bus.formats else self.bus.formats[0]
        granted = {cv2.CAP_PROP_FOURCC: int.from_bytes(code, "little")}
        return (self.values | granted | {cv2.CAP_PROP_FPS: MODES[code][2]}).get(key, -1)

    def read(self):
        time.sleep(0.01)
        self.bus.before_read()
        if self not in self.bus.live:
            return False, None
        data = np.frombuffer(self.bus.jpeg(next(self.numbers)), np.uint8)
        return True, cv2.imdecode(data, 1) if self.values[cv2.CAP_PROP_CONVERT_RGB] else data[None]

    def release(self):
        pass


@pytest.fixture
def bus(tmp_path, monkeypatch, pictures):
    bus = Bus(tmp_path, pictures.jpeg)
    monkeypatch.setattr(discovery, "DEV", tmp_path)
    monkeypatch.setattr(fcntl, "ioctl", bus.ioctl)
    monkeypatch.setattr(cv2, "VideoCapture", lambda path, backend: Capture(bus, path))
    return bus


def first(source, **settings):
    with Harness(OpenCvCamera, source=source, **settings) as harness:
        return harness.acquire(count=1)["frames"][0], harness.facts


def test_devices_lists_each_camera_once_with_its_stable_path_and_modes(bus, capsys):
    devices()
    assert "No camera was found" in capsys.readouterr().out
    bus.plug(0, "[bold]Webcam", link=False)
    bus.plug(2, "Dermatoscope")
    devices()
    listing = capsys.readouterr().out
    assert "[bold]Webcam" in listing
    assert f"by-id/usb-Dermatoscope (now {bus.dev}/video2)" in listing
    assert listing.count("MJPG  1920x1080@30") == listing.count("YUYV  1920x1080@6") == 2


def test_devices_writes_a_profile_that_runs_the_camera_in_its_best_mode(bus, tmp_path):
    bus.plug(2, "Dermatoscope")
    devices(write=tmp_path / "room.yaml")
    graph = Graph(graphs.adjust(graphs.read_graph("default"), [str(tmp_path / "room.yaml")], []))
    settings = graph.nodes["camera"].settings
    assert (settings["format"], settings["height"], settings["fps"]) == ("MJPG", 1080, 30)
    assert settings["source"].endswith("by-id/usb-Dermatoscope")
    assert "probe" not in graph.nodes


@pytest.mark.parametrize("source", ["derma", 2, "{}/video2", "{}/v4l/by-id/usb-Dermatoscope"])
def test_a_camera_is_chosen_by_name_number_or_path(bus, pictures, source):
    bus.plug(0, "Webcam")
    bus.plug(2, "Dermatoscope")
    frame, facts = first(source if source == 2 else source.format(bus.dev))
    assert bus.opened == ["Dermatoscope"]
    assert facts["device"].endswith("by-id/usb-Dermatoscope")
    assert frame.encoded.tobytes() == pictures.jpeg(pictures.number(frame))


@pytest.mark.parametrize(
    ("source", "reason"), [("Dino", "found: Scope A; Scope B"), ("scope", "fits 2")]
)
def test_no_camera_is_guessed(bus, source, reason):
    bus.plug(0, "Scope A")
    bus.plug(2, "Scope B")
    assert reason in first(source)[0].reason
    assert not bus.opened


def test_what_was_not_granted_is_said_and_recorded(bus, caplog):
    bus.plug(0, "Dermatoscope")
    bus.formats = [b"YUYV"]
    frame, facts = first("derma", exposure=150, white_balance_k=5500)
    assert frame.encoded is None
    granted = {"format": "YUYV", "fps": 6, "exposure": "automatic", "white_balance_k": 5500}
    assert facts.items() >= granted.items()
    assert caplog.messages == [
        "camera: asked for format MJPG, got YUYV",
        "camera: asked for fps 30, got 6",
        "camera: asked for exposure 150, got automatic",
    ]


def test_a_replugged_camera_is_followed_to_its_new_number(bus):
    bus.plug(0, "Dermatoscope")
    reads = count()

    def swap_sockets():
        if next(reads) == 3:
            bus.unplug_all()
            bus.plug(0, "Webcam")
            bus.plug(2, "Dermatoscope")

    bus.before_read = swap_sockets
    with Harness(OpenCvCamera, source=0) as harness:
        messages = harness.acquire(count=8)["frames"]
    assert bus.opened == ["Dermatoscope", "Dermatoscope"]
    assert sum(isinstance(message, Failure) for message in messages) == 1


def test_a_driver_that_hangs_is_left_to_the_supervisor(bus):
    bus.plug(0, "Dermatoscope")
    reads, freed = count(), threading.Event()
    bus.before_read = lambda: next(reads) < 2 or freed.wait()
    with Harness(OpenCvCamera, source=0, stall_s=0.2) as harness:
        with pytest.raises(RuntimeError, match="driver hangs"):
            harness.acquire()
        freed.set()
    assert "stopped sending" in harness.sent["frames"][-1].reason
