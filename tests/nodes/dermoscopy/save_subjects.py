"""The nodes on either side of `dermoscopy.save`, for a graph in real processes."""

import json

import numpy as np

from dermaflow.protocols import Command, EnhancedFrame, Frame, SetMode
from dermaflow.runtime import Control, Input, Join, Node, Output, Settings, Source


class Seen(Command):
    changed: bool


class Camera(Source):
    """Sends a frame once the last has been seen, so a slow machine drops none and a loss stalls."""

    class Config(Settings):
        colour: list[int]

    frames = Output(Frame)
    seen = Control(Seen)
    waiting = changed = False

    def acquire(self):
        pixels = np.full((256, 256, 3), self.config.colour, np.uint8)
        while not self.changed:
            if not self.waiting:
                self.waiting = True
                self.frames.send(Frame(origin=self.origin(), pixels=pixels))
            self.sleep(0.02)

    def on_seen(self, seen):
        self.waiting, self.changed = False, seen.changed


class Operator(Node):
    """Asks for the melanin map at the third frame, and logs one pixel of both renderings."""

    frames = Input(EnhancedFrame, delivery="buffered")
    view = Input(EnhancedFrame, delivery="buffered")
    both = Join(frames, view)
    modes = Output(SetMode)
    seen = Output(Seen)

    def on_both(self, frame, view):
        line = {
            "seq": frame.origin.seq,
            "rendering": frame.rendering,
            "model": frame.enhanced[-1:, -1:].tolist(),
            "mode": view.mode,
            "view": view.enhanced[-1:, -1:].tolist(),
        }
        self.host.run.out.mkdir(exist_ok=True)
        with (self.host.run.out / "seen.log").open("a") as log:
            log.write(json.dumps(line) + "\n")
        if frame.origin.seq == 2:
            self.modes.send(SetMode(origin=frame.origin, mode="melanin"))
        self.seen.send(Seen(origin=frame.origin, changed=view.mode == "melanin"))
