"""Matches each live picture with its own finding, and chooses which picture to show."""

from collections import deque
from dataclasses import dataclass

from dermaflow.protocols import BMode, Finding, Frame

MOST_WAITING = 10
"""Pictures whose findings may yet come. Each holds slots of shared memory."""
PATIENT_NS, BRISK_NS = 800_000_000, 250_000_000
"""Pictures go on without findings once one has been kept waiting for this long."""
IN_TIME_NS = 80_000_000
"""The most that waiting for its outline may delay a frame of the main view."""
PACE_FRAMES = 40
TO_ENTER, TO_STAY = 0.92, 0.8
"""The share of recent frames that must be scored in time. The gap keeps the view from flapping."""


@dataclass(frozen=True, eq=False)
class Pair:
    picture: Frame | BMode
    arrived_ns: int
    finding: Finding | None = None


class Pairing:
    """One thread adds, and any may read `shown` and `scored`.

    A `patient` pairing always waits for findings, and so goes at their pace. Any other does so only
    while they keep up; when they do not, it shows every picture bare.
    """

    def __init__(self, *, patient: bool) -> None:
        self.shown: Pair | None = None
        self.scored: Pair | None = None
        self._patient = patient
        self._keeps_pace = True
        self._waiting: deque[Pair] = deque()
        self._early: Finding | None = None
        self._unscored_since_ns = 0
        self._in_time: deque[bool] = deque([True] * PACE_FRAMES, PACE_FRAMES)

    def clear(self) -> None:
        self.shown = self.scored = self._early = None
        self._waiting.clear()

    def add_picture(self, picture: Frame | BMode, now_ns: int) -> None:
        self._waiting.append(Pair(picture, now_ns))
        self._unscored_since_ns = self._unscored_since_ns or now_ns
        if self._early:
            self.add_finding(self._early, now_ns)
        if len(self._waiting) > MOST_WAITING:
            self._judge_pace(self._waiting.popleft(), in_time=False)
        limit_ns = PATIENT_NS if self._patient else BRISK_NS if self._keeps_pace else 0
        if self._waiting and now_ns - self._unscored_since_ns >= limit_ns:
            self._show(self._waiting[-1])

    def add_finding(self, finding: Finding, now_ns: int) -> None:
        if all(pair.picture.origin != finding.origin for pair in self._waiting):
            self._early = finding  # The two come by different links, in either order.
            return
        while (pair := self._waiting.popleft()).picture.origin != finding.origin:
            self._judge_pace(pair, in_time=False)
        self._judge_pace(pair, in_time=now_ns - pair.arrived_ns <= IN_TIME_NS)
        self._early = None
        self._unscored_since_ns = self._waiting[0].arrived_ns if self._waiting else 0
        self.scored = Pair(pair.picture, pair.arrived_ns, finding)
        if self._patient or self._keeps_pace:
            self._show(self.scored)

    def _show(self, pair: Pair) -> None:
        """The view never steps back in time."""
        if not self.shown or pair.arrived_ns >= self.shown.arrived_ns:
            self.shown = pair

    def _judge_pace(self, pair: Pair, *, in_time: bool) -> None:
        picture = pair.picture
        # An unfit frame is turned away at once, which says nothing of the detector's speed.
        if isinstance(picture, Frame) and not (picture.quality and picture.quality.problem):
            self._in_time.append(in_time)
            needed = TO_STAY if self._keeps_pace else TO_ENTER
            self._keeps_pace = sum(self._in_time) >= needed * PACE_FRAMES
