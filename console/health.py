"""Whether each device and node is alive, going by when it was last heard."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from dermaflow.protocols import Failure, Origin
from dermaflow.protocols.exams import StoreState
from dermaflow.protocols.messages import Event

STALE_NS = 1_400_000_000
"""With the page's own delay, a loss shows within 2 s."""
NOTICE_NS = 5 * 10**9
STARTING_NS = 5 * 10**9
STREAMS = {
    "frames": ("Dermatoscope", None),
    "detections": ("Detector", "frames"),
    "images": ("Probe", None),
    "sonograms": ("Measurement", "images"),
}
"""Each live stream's label, and the stream without which it has nothing to work on."""

Level = Literal["good", "idle", "fault"]


class Health:
    """One thread writes, and any may read."""

    def __init__(self, streams: Mapping[str, Collection[str]], now_ns: int) -> None:
        """`streams` has the nodes that feed each wired input."""
        self.watched: Mapping[str, str] = {}
        """Each source that watches a folder, and its stream. Silence from it is no fault."""
        self.store: StoreState | None = None
        self.failure: Failure | None = None
        self.restart: Event | None = None
        """The last one. It may be over too soon for its node to be missed."""
        self._started_ns = now_ns
        self._detectors = streams.get("detections", ())
        self._newest: dict[str, Origin | None] = {name: None for name in STREAMS if name in streams}
        self._beats: Mapping[str, tuple[int, int]] = {}

    def hear(self, stream: str, origin: Origin) -> None:
        self._newest[stream] = origin

    def count_beats(self, counts: Mapping[str, int], now_ns: int) -> None:
        """Notes when each node's count of heartbeats last moved."""
        old = self._beats
        self._beats = {
            node: old[node] if node in old and old[node][0] == count else (count, now_ns)
            for node, count in counts.items()
        }

    def is_live(self, stream: str, now_ns: int) -> bool:
        return self.stands(self._newest.get(stream), now_ns)

    def is_superseded(self, origin: Origin) -> bool:
        """Whether a watched folder has brought another file since."""
        stream = self.watched.get(origin.source)
        return stream is not None and self._newest.get(stream) != origin

    def stands(self, origin: Origin | None, now_ns: int) -> bool:
        """Whether a frame may still be shown. A watched folder's stands until the next."""
        return bool(origin and origin.source in self.watched) or is_fresh(origin, now_ns)

    @property
    def simulated(self) -> bool:
        return any(origin and origin.simulated for origin in self._newest.values())

    def report(self, now_ns: int, *, scoring: bool = False) -> list[dict[str, Any]]:
        """`scoring`: a capture has just been taken, so the detector has a reason to be silent."""
        items = {name: (STREAMS[name][0], *self._stream(name, now_ns)) for name in self._newest}
        items["store"] = ("Disk", *self._store(now_ns))
        silent = [node for node, (_, at) in self._beats.items() if now_ns - at > STALE_NS]
        if scoring and self._detectors and not self.is_live("detections", now_ns):
            items["detections"] = (STREAMS["detections"][0], "idle", "scoring a capture")
            silent = [node for node in silent if node not in self._detectors]
        if silent and not self._is_starting(now_ns):
            items["nodes"] = ("Not responding", "fault", ", ".join(silent))
        if (restart := self.restart) and now_ns - restart.time_ns < NOTICE_NS:
            items["restart"] = ("Restarted", "fault", restart.node)
        if (failure := self.failure) and is_fresh(failure.origin, now_ns - STALE_NS):
            items["failure"] = (f"Error in {failure.node}", "fault", failure.reason)
        return [
            {"name": name, "label": label, "level": level, "text": text}
            for name, (label, level, text) in items.items()
        ]

    def _stream(self, name: str, now_ns: int) -> tuple[Level, str]:
        needs = STREAMS[name][1]
        watching = name in self.watched.values()
        if self.is_live(name, now_ns):
            return "good", "last file" if watching else "live"
        if watching:
            return "idle", "waiting for a file"
        if not self._newest[name] and self._is_starting(now_ns):
            return "idle", "starting"
        if needs:
            return ("fault", "stalled") if self.is_live(needs, now_ns) else ("idle", "waiting")
        return "fault", "no signal"

    def _store(self, now_ns: int) -> tuple[Level, str]:
        store = self.store
        if not store and self._is_starting(now_ns):
            return "idle", "starting"
        if not store or not is_fresh(store.origin, now_ns - STALE_NS // 4):
            return "fault", "not saving"
        free = f"{store.free_bytes / 1e9:,.{0 if store.free_bytes > 1e10 else 1}f} GB free"
        return ("fault", f"{store.problem} {free}") if store.problem else ("good", free)

    def _is_starting(self, now_ns: int) -> bool:
        return now_ns - self._started_ns < STARTING_NS


def is_fresh(origin: Origin | None, now_ns: int) -> bool:
    return origin is not None and now_ns - origin.time_ns < STALE_NS
