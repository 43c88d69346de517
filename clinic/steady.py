"""A reading of what is under the lens that does not flicker, and forgets the last lesion."""

from collections import deque

from dermaflow.clinic.shutter import is_photo
from dermaflow.clinic.verdict import band_of, mean_scores
from dermaflow.protocols import Detection
from dermaflow.protocols.dermoscopy import Box
from dermaflow.protocols.exams import Band, LiveReading

WINDOW_NS = 10**9
SETTLING_NS = 300_000_000
"""How long a lesion is watched before anything is said, and may be lost before it is forgotten."""
TO_ENTER, TO_STAY = 0.75, 0.4
"""The share of the window's frames that an answer needs. The gap between them is the steadiness."""
SAME_LESION = 0.5
"""The least overlap of two successive boxes. A hand moves less than that in a frame."""


class SteadyReader:
    def __init__(self) -> None:
        self._window: deque[Detection] = deque()
        self._shown: LiveReading | None = None

    def reset(self) -> None:
        self._window.clear()
        self._shown = None

    def add(self, finding: Detection) -> LiveReading:
        origin, last = finding.origin, self._window[-1] if self._window else None
        away_ns = abs(origin.time_ns - last.origin.time_ns) if last else 0
        if not finding.probabilities:
            if self._shown and away_ns < SETTLING_NS and not is_photo(origin):
                return self._shown.model_copy(update={"origin": origin})
            self.reset()
            return LiveReading(origin=origin, status=finding.status, reason=finding.reason)
        if last and (away_ns > WINDOW_NS or not _continues(last, finding)):
            self.reset()
        self._window.append(finding)
        while origin.time_ns - self._window[0].origin.time_ns > WINDOW_NS:
            self._window.popleft()
        settling = origin.time_ns - self._window[0].origin.time_ns < SETTLING_NS
        # With a photo, or frames this far apart, there is nothing to wait for.
        if settling and not (self._shown or is_photo(origin) or away_ns > WINDOW_NS):
            return LiveReading(origin=origin, status="uncertain", reason="Hold steady.")
        refer, scores = self._answer(), mean_scores(self._window)
        doubts = [each.reason for each in self._window if each.status == "uncertain"]
        sure = refer is False or (refer is True and len(doubts) < len(self._window) * TO_ENTER)
        self._shown = LiveReading(
            origin=origin,
            status="ok" if sure else "uncertain",
            reason=None if sure else doubts[-1] if doubts else "Too near the threshold to tell.",
            refer=refer,
            band=self._band(refer, scores["malignancy"]),
            **scores,
        )
        return self._shown

    def _answer(self) -> bool | None:
        answers = [finding.refer for finding in self._window]
        shown = self._shown.refer if self._shown else None
        for answer in (True, False):
            # "No need to refer" is given up sooner than it would be by symmetry.
            needed = TO_ENTER if answer is not shown else TO_STAY if answer else 1 - TO_STAY
            if answers.count(answer) >= needed * len(answers):
                return answer
        return None

    def _band(self, refer: bool | None, malignancy: float | None) -> Band | None:
        was_high = self._shown is not None and self._shown.band == "high"
        return band_of(refer, (malignancy or 0) + 0.1 * was_high)


def _continues(last: Detection, finding: Detection) -> bool:
    if (last.origin.source, last.origin.file) != (finding.origin.source, finding.origin.file):
        return False
    if last.box and finding.box:
        return _overlap(last.box, finding.box) >= SAME_LESION
    return last.box == finding.box


def _overlap(a: Box, b: Box) -> float:
    def area(x0: int, y0: int, x1: int, y1: int) -> int:
        return max(x1 - x0, 0) * max(y1 - y0, 0)

    both = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return both / max(area(*a) + area(*b) - both, 1)
