"""What the sender and readers of every system have in common: the schedule, stamps and logs."""

import json
import os
import struct
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

SIZES = {"200 B": 200, "RF frame": 1024 * 384 * 2, "1080p": 1920 * 1080 * 3, "4K": 3840 * 2160 * 3}
PAUSES_S = {"200 B": 0.004, "RF frame": 0.004, "1080p": 0.01, "4K": 0.03}
STAMP = struct.Struct("qqq")
"""A payload begins with its phase, its number in the phase, and when the sender began on it."""
END = -1
WARM_UP_S, PACED_S, FLOODED_S = 0.1, 0.5, 0.3
WARM_UP_MESSAGES = {"copied": 12, "borrowed": 300}
"""A flood's warm-up has more than these, so that no buffer is new when the count begins."""


class Phase(NamedTuple):
    size: str
    way: str
    paced: bool

    @property
    def pause_s(self):
        return PAUSES_S[self.size] * self.paced


class Trial:
    """One launch of one system. Its processes learn of it through the environment."""

    def __init__(self):
        self.folder = Path(os.environ["TRIAL"])
        plan = json.loads((self.folder / "plan.json").read_text())
        self.readers, self.phases = plan["readers"], [Phase(*each) for each in plan["phases"]]
        self.largest = max(SIZES[phase.size] for phase in self.phases)
        self.is_small = self.largest < 4096

    def schedule(self, sleep=time.sleep, paced=(False, True)):
        """Yields (payload, phase) for each message. The last is the end."""
        noise = np.random.default_rng(0).integers(0, 256, self.largest, np.uint8)
        for index, phase in enumerate(self.phases):
            if phase.paced in paced:
                payload = noise[: SIZES[phase.size]]
                least = WARM_UP_MESSAGES[phase.way] * (not phase.paced)
                yield from _burst(payload, index, phase, sleep, WARM_UP_S, least, counted=False)
                began, seconds = time.process_time(), PACED_S if phase.paced else FLOODED_S
                count = yield from _burst(payload, index, phase, sleep, seconds, 0, counted=True)
                cost = count, time.process_time() - began
                (self.folder / f"sent-{index}.json").write_text(json.dumps(cost))
        yield np.frombuffer(STAMP.pack(END, 0, 0), np.uint8), Phase("200 B", "copied", False)


def _burst(payload, index, phase, sleep, seconds, least, counted):
    until, number, pause_s = time.perf_counter_ns() + seconds * 1e9, 0, phase.pause_s
    while (now := time.perf_counter_ns()) < until or number <= least:
        number += 1
        STAMP.pack_into(payload, 0, index, number * counted, now)
        yield payload, phase
        if pause_s:
            sleep(pause_s)
    return number


def fill(slot, payload):
    """All that a sender with borrowed memory writes: the picture is taken to be computed there."""
    slot[: STAMP.size] = payload[: STAMP.size]


class Log:
    """One reader's arrivals, and the processor time that each phase took it."""

    def __init__(self):
        self.rows, self.cpu_s, self._counting = [], [], None

    def add(self, payload):
        """False at the end."""
        now = time.perf_counter_ns()
        phase, number, sent = STAMP.unpack_from(payload)
        if number:
            if self._counting is None:
                self._counting = phase, time.process_time()
            self.rows.append((phase, number, sent, now))
        elif self._counting:
            (ended, began), self._counting = self._counting, None
            self.cpu_s.append((ended, time.process_time() - began))
        if phase == END:
            np.savez(Trial().folder / f"reader-{os.getpid()}.npz", rows=self.rows, cpu_s=self.cpu_s)
        return phase != END
