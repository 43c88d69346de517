"""The greatest thickness of the lesion under the probe, for the scan that is captured next."""

from dermaflow.protocols import Sonogram
from dermaflow.protocols.exams import Sweep


class SweepWatch:
    """Is shown the findings on one lesion only, though not each of them.

    A finding's own `sweep_thickness_mm` may be the last lesion's, if the probe was not lifted. It
    is trusted only where it has just grown.
    """

    def __init__(self) -> None:
        self.sweep: Sweep | None = None
        self._last: Sonogram | None = None

    def see(self, finding: Sonogram) -> None:
        now_mm = finding.sweep_thickness_mm or 0
        before_mm = (self._last.sweep_thickness_mm or 0) if self._last else now_mm
        measures = [(lesion.thickness_mm, lesion.floor_seen) for lesion in finding.lesions]
        if now_mm > before_mm:
            measures.append((now_mm, finding.sweep_floor_seen is not False))
        if self.sweep and now_mm >= max(before_mm, self.sweep.thickness_mm):
            measures.append((self.sweep.thickness_mm, self.sweep.floor_seen))
        greatest_mm = max((mm for mm, _ in measures), default=0)
        floor_seen = all(seen for _, seen in measures)
        self.sweep = Sweep(thickness_mm=greatest_mm, floor_seen=floor_seen) if greatest_mm else None
        self._last = finding
