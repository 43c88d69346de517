"""Small nodes, some of them ill-behaved, for graphs to name as `subjects.py:Class`."""

import ctypes
import json
import os
import resource
import signal
import sys
import time
from pathlib import Path
from typing import Literal

from dermaflow.nodes.camera.folder import FolderCamera
from dermaflow.nodes.camera.watch import WatchedCamera
from dermaflow.protocols import Command, Detection, Frame, Message
from dermaflow.protocols.messages import Subject
from dermaflow.runtime import Control, Input, Join, Node, Output, SettingError, Settings, Source


class Turn(Command):
    level: int


class Counter(Source):
    """Frames in which every byte is the frame's number, so a torn or reused slot shows.

    It rests while the run's --out folder has a file named `pause`.
    """

    class Config(Settings):
        count: int = 50
        fps: float = 200
        side: int = 256
        capture_every: int = 0

    frames = Output(Frame)
    turns = Control(Turn)
    level = 0

    def acquire(self):
        for _, _ in zip(range(self.config.count), self.pace(self.config.fps), strict=False):
            if not (self.host.run.out / "pause").exists():
                self.frames.send(self.frame())

    def frame(self):
        origin = self.origin()
        if self.config.capture_every and origin.seq % self.config.capture_every == 0:
            subject = Subject(exam="20270101-000000-000000", lesion=1, capture=origin.seq + 1)
            origin = origin.model_copy(update={"subject": subject})
        pixels = self.frames.borrow((self.config.side, self.config.side, 3))
        pixels[:] = origin.seq % 256
        return Frame(origin=origin, pixels=pixels, mm_per_pixel=self.level)

    def on_turns(self, turn):
        self.level = turn.level


class Relay(Node):
    """Passes frames on by handle, with one mishap."""

    class Config(Settings):
        at: int = -1
        every: int = 10**12
        mishap: Literal["raise", "die", "segfault", "quit", "hang", "seize", "skip"] = "raise"
        delay_s: float = 0
        stillborn: bool = False
        refuse: bool = False

    frames = Input(Frame, delivery="buffered")
    out = Output(Frame)

    def start(self):
        if self.config.refuse:
            raise SettingError("refuse", "told to")
        if self.config.stillborn:
            raise RuntimeError("never starts")

    def on_frames(self, frame):
        time.sleep(self.config.delay_s)
        if frame.origin.seq % self.config.every == self.config.at:
            match self.config.mishap:
                case "raise":
                    raise ValueError("a bad frame")
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "segfault":
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    ctypes.string_at(0)
                case "quit":
                    os._exit(0)
                case "hang":
                    time.sleep(600)
                case "seize":  # It keeps the interpreter's lock, so no thread of its process runs.
                    ctypes.PyDLL(None).sleep(600)
                case "skip":
                    return
        self.out.send(frame)


class Copier(Node):
    """Passes frames on in slots of its own."""

    frames = Input(Frame, keep=4)
    out = Output(Frame)

    def on_frames(self, frame):
        pixels = self.out.borrow(frame.pixels.shape)
        pixels[:] = frame.pixels
        self.out.send(Frame(origin=frame.origin, pixels=pixels))


class Witness(Node):
    """Logs what arrives to NAME.log, and whether it was whole."""

    class Config(Settings):
        delay_s: float = 0
        start_s: float = 0
        keep: bool = False

    frames = Input(Frame, delivery="buffered")

    def start(self):
        time.sleep(self.config.start_s)
        self.host.run.out.mkdir(exist_ok=True)
        self.kept = []
        self.write(pid=os.getpid(), threads=os.environ["OMP_NUM_THREADS"])

    def on_frames(self, frame):
        time.sleep(self.config.delay_s)
        if self.config.keep:
            self.kept.append(frame)
        whole = all(is_whole(each) for each in (frame, *self.kept))
        seq, life = frame.origin.seq, frame.origin.restarts
        self.write(seq=seq, life=life, whole=whole, sender=self.sender, level=frame.mm_per_pixel)

    def on_failure(self, failure):
        self.write(failed=failure.origin.seq, life=failure.origin.restarts, reason=failure.reason)

    def on_gap(self, count):
        self.write(gap=count)

    def write(self, **line):
        with Path(self.host.run.out, f"{self.host.name}.log").open("a") as log:
            log.write(json.dumps(line) + "\n")


class Newest(Witness):
    frames = Input(Frame, delivery="latest")


class Patient(Witness):
    frames = Input(Frame, delivery="lossless")


class Surveyor(Node):
    """Logs the size, scale and file of any frame or scan."""

    messages = Input(Message, delivery="buffered")
    write, on_failure, on_gap = Witness.write, Witness.on_failure, Witness.on_gap

    def start(self):
        self.host.run.out.mkdir(exist_ok=True)

    def on_messages(self, message):
        file = Path(message.origin.file or "").name
        if isinstance(message, Frame):
            self.write(shape=message.pixels.shape, scale=message.mm_per_pixel, file=file)
        else:
            self.write(shape=message.samples.shape, scale=message.acquisition.line_mm, file=file)


class Fragile(FolderCamera):
    """Dies, as a decoder might, while reading any file named 3.png."""

    def origin(self, file=None):
        if file and file.name == "3.png" and sys.exception() is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().origin(file)


class FragileWatch(WatchedCamera):
    def read(self, path, origin):
        if path.name == "3.png":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().read(path, origin)


class Pair(Witness):
    frames = Input(Frame, delivery="buffered")
    others = Input(Frame, delivery="buffered")
    both = Join(frames, others)

    def on_both(self, frame, other):
        self.write(seq=frame.origin.seq, whole=frame.origin == other.origin)


class Knob(Node):
    """Sends one command upstream."""

    frames = Input(Frame)
    turns = Output(Turn)
    done = False

    def on_frames(self, frame):
        if not self.done:
            self.done = True
            self.turns.send(Turn(origin=frame.origin, level=7))


class Judge(Node):
    """Takes a frame's brightness for its malignancy."""

    class Config(Settings):
        bias: float = 0
        delay_s: float = 0

    frames = Input(Frame)
    findings = Output(Detection)

    def on_frames(self, frame):
        time.sleep(self.config.delay_s)
        score = frame.pixels.mean() / 255 + self.config.bias
        finding = Detection(
            origin=frame.origin, status="ok", malignancy=score, refer=bool(score > 0.5)
        )
        self.findings.send(finding)


class Anything(Node):
    messages = Input(Message)
    out = Output(Frame)

    def on_messages(self, message):
        pass


def is_whole(frame):
    pixels = frame.pixels
    return not pixels.flags.writeable and bool(
        pixels.min() == pixels.max() == frame.origin.seq % 256
    )
