"""The greatest thickness over a sweep of the probe."""

from dermaflow.protocols import Origin, Sonogram

PAUSE_NS = 3 * 10**9


class Sweep:
    """A sweep ends when the probe leaves the skin, the stream pauses, or another file begins."""

    def __init__(self) -> None:
        self._last: Origin | None = None
        self._thickness_mm = 0.0
        self._floor_seen = True

    def add(self, finding: Sonogram) -> Sonogram:
        """`finding`, with the sweep so far filled in."""
        if finding.origin.is_capture:  # A second look at a scan that the sweep has had.
            return finding
        if finding.surface is None or not self._continues(finding.origin):
            self._thickness_mm, self._floor_seen = 0.0, True
        self._last = finding.origin
        for lesion in finding.lesions:
            self._thickness_mm = max(self._thickness_mm, lesion.thickness_mm)
            self._floor_seen &= lesion.floor_seen
        if not self._thickness_mm:
            return finding
        return finding.model_copy(
            update={"sweep_thickness_mm": self._thickness_mm, "sweep_floor_seen": self._floor_seen}
        )

    def _continues(self, origin: Origin) -> bool:
        last = self._last
        return (
            last is not None
            and (origin.source, origin.restarts, origin.file)
            == (last.source, last.restarts, last.file)
            and origin.seq > last.seq
            and (origin.file is not None or origin.time_ns - last.time_ns < PAUSE_NS)
        )
