"""What the sender and readers of every system have in common: the schedule, stamps and logs."""

import json
import os
import struct
import time
from pathlib import Path

import numpy as np

SIZES = {"200 B": 200, "RF frame": 1024 * 384 * 2, "1080p": 1920 * 1080 * 3, "4K": 3840 * 2160 * 3}
STAMP = struct.Struct("qqq")
"""A payload begins with its phase, its number in the phase, and when the sender began on it."""
END = -1
PACE_S = 0.01
WARM_UP_S = 0.2


class Trial:
    """One launch of one system. Its processes learn of it through the environment."""

    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ["TRIAL"])
        plan = json.loads((self.folder / "plan.json").read_text())
        self.readers, self.paced, self.seconds = plan["readers"], plan["paced"], plan["seconds"]
        self.phases = [(SIZES[size], way == "borrowed") for size, way in plan["phases"]]
        self.largest = max(size for size, _ in self.phases)

    def schedule(self, sleep=time.sleep):
        """Yields (payload, borrowed) for each message. The last is the end."""
        cpu_s = []
        for phase, (size, borrowed) in enumerate(self.phases):
            payload = np.random.default_rng(0).integers(0, 256, size, np.uint8)
            for counted, seconds in ((False, WARM_UP_S), (True, self.seconds)):
                began, until, number = time.process_time(), time.monotonic() + seconds, 0
                while time.monotonic() < until:
                    number += 1
                    STAMP.pack_into(payload, 0, phase, number * counted, time.perf_counter_ns())
                    yield payload, borrowed
                    if self.paced:
                        sleep(PACE_S)
            cpu_s.append((number, time.process_time() - began))
        (self.folder / "sender.json").write_text(json.dumps(cpu_s))
        yield np.frombuffer(STAMP.pack(END, 0, 0), np.uint8), False


def fill(slot, payload):
    """All that a sender with borrowed memory writes: the picture is taken to be computed there."""
    slot[: STAMP.size] = payload[: STAMP.size]


class Log:
    """One reader's arrivals."""

    def __init__(self):
        self.rows, self.cpu_s, self._phase = [], [], None

    def add(self, payload):
        """False at the end."""
        now = time.perf_counter_ns()
        phase, number, sent = STAMP.unpack_from(payload)
        if number <= 1 and (number or self._phase is not None):
            self.cpu_s.append(time.process_time())
            self._phase = phase if number else None
        if number:
            self.rows.append((phase, number, sent, now))
        if phase == END:
            path = Trial().folder / f"reader-{os.getpid()}.npz"
            np.savez(path, rows=self.rows, cpu_s=np.diff(self.cpu_s)[::2])
        return phase != END
