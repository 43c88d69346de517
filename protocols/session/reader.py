"""Reads a session: closed, killed, or still being written."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from dermaflow.protocols.messages import Event, Message
from dermaflow.protocols.session.guarded import is_session
from dermaflow.protocols.session.layout import EVENTS, LATEST_NS, SessionError
from dermaflow.protocols.session.part import Entry, Part
from dermaflow.protocols.session.series import Series

__all__ = ["Entry", "Session", "is_session"]


class Session:
    """A recording, named by its first file.

    with Session("exam.h5") as session:
        for stream, message in session.messages(["probe.scans"]): ...

    A selection opens only the parts that it needs. Whatever speaks of the whole, such as `count`,
    `missing_parts` or `require_whole`, vets every part first, and so needs the session open.
    Times are as the parts' summaries state, unless `lazy` is false: then none is believed.
    """

    def __init__(self, path: Path | str, *, lazy: bool = True) -> None:
        self.path = path = Path(path)
        if not path.is_file():
            raise SessionError(f"there is no file {path}")
        self._series = Series(path, lazy)
        self.manifest = self._series.manifest
        self.streams = list(self.manifest.streams)
        self._numbers = list(self._series.summaries)
        self._summaries = summaries = list(self._series.summaries.values())
        self._first_rows = np.cumsum([0, *(each.rows for each in summaries)])
        self._first_ns = np.array([each.first_ns for each in summaries])
        self._last_ns = np.array([each.last_ns for each in summaries])
        first_ns, last_ns = int(self._first_ns.min()), int(self._last_ns.max())
        self.start_ns = min(first_ns, last_ns)
        self.duration_s = (last_ns - self.start_ns) / 1e9

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._series.close()

    @cached_property
    def parts(self) -> list[Part]:
        """All that can be opened."""
        return [part for part in map(self._series.get, self._numbers) if part]

    @property
    def ruined(self) -> dict[int, SessionError]:
        """Why each part that is there cannot be opened, by its number."""
        for number in self._numbers:
            self._series.get(number)
        return self._series.ruined

    def select(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> NDArray[np.intp]:
        """Positions for `entry`, in order of capture. Seconds count from the first message."""
        return self._between(*self._span(from_s, to_s), streams)

    def at(self, time_ns: int, streams: Collection[str]) -> list[int]:
        """The positions of the messages that were captured at exactly this time."""
        return [int(position) for position in self._between(time_ns, time_ns, streams)]

    def streams_of(self, kind: type[Message]) -> list[str]:
        kinds = self.manifest.streams
        return [name for name in kinds if issubclass(Message.kinds.get(kinds[name], Message), kind)]

    def entry(self, position: int | np.integer) -> Entry:
        at = int(np.searchsorted(self._first_rows, position, side="right")) - 1
        if not (part := self._series.get(self._numbers[at])):
            raise self._series.ruined[self._numbers[at]]
        return Entry(part, int(position - self._first_rows[at]))

    def entries(self) -> Iterator[Entry]:
        """Every row, events too, in the order written."""
        return (Entry(part, number) for part in self.parts for number in range(len(part.rows)))

    def messages(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> Iterator[tuple[str, Message]]:
        first_ns, last_ns = self._span(from_s, to_s)
        # A stretch at a time, so that no part is opened before it is due.
        starts = {start for start in self._first_ns.tolist() if first_ns < start <= last_ns}
        for start, end in pairwise([first_ns, *sorted(starts), last_ns + 1]):
            for entry in map(self.entry, self._between(start, end - 1, streams)):
                yield self.streams[entry.stream], entry.message()

    def count(self, stream: str) -> int:
        number = self.streams.index(stream)
        return sum(int(np.count_nonzero(part.streams == number)) for part in self.parts)

    def dropped(self, stream: str) -> int:
        """Messages that were sent to the recorder and are not in the session."""
        gaps = [event.facts for event in self.events if event.kind == "gap"]
        counts = [gap.get("count") for gap in gaps if gap.get("stream") == stream]
        return sum(count for count in counts if isinstance(count, int))

    def is_simulated(self, stream: str) -> bool:
        number = self.streams.index(stream)
        for entry in (entry for part in self.parts for entry in part.entries_of(number)):
            with suppress(SessionError):
                return entry.origin().simulated
        return False

    def last_rows(self) -> set[tuple[int, int]]:
        """The stream and digest of each stream's last message in each part."""
        found = set()
        for part in self.parts:
            rows = part.rows[part.sound & (part.rows["stream"] != EVENTS)][::-1]
            _, last = np.unique(rows["stream"], return_index=True)
            found |= set(rows[last][["stream", "digest"]].tolist())
        return found

    @cached_property
    def events(self) -> list[Event]:
        """The events that are whole. `Entry.checked` tells of any that is not."""
        return [event for part in self.parts for event in part.events()]

    @cached_property
    def facts(self) -> dict[str, dict[str, JsonValue]]:
        """What each node had last said of itself when the session began, or else said first."""
        found: dict[str, dict[str, JsonValue]] = {}
        for event in sorted(self.events, key=lambda event: event.time_ns):
            is_in_force = event.time_ns <= self.start_ns or event.node not in found
            if event.kind == "facts" and is_in_force:
                found[event.node] = found.get(event.node, {}) | event.facts
        return found

    @property
    def closed(self) -> bool:
        """False if a recorder was killed, or is still at work."""
        return all(part.ending for part in self.parts)

    @property
    def missing_parts(self) -> list[int]:
        """The parts that are not there, or cannot be opened."""
        last = max(part.number + (part.ending == "continued") for part in self.parts)
        there = {part.number for part in self.parts} | self._series.empty
        return sorted(set(range(1, last + 1)) - there | set(self.ruined))

    @property
    def unsound_rows(self) -> int:
        """Rows that no selection has, since their stream and time are in doubt."""
        return sum(int(np.count_nonzero(~part.sound)) for part in self.parts)

    def require_streams(self, streams: Collection[str] | None) -> None:
        for name in set(streams or ()) - set(self.streams):
            raise SessionError(f"no stream {name!r}: the session has {', '.join(self.streams)}")

    def require_whole(self) -> None:
        """For work that a lost correction or label would make wrong. A torn end is no such loss."""
        remedy = "make a session of the rest with `dermaflow session recover`"
        if missing := self.missing_parts:
            raise SessionError(
                f"{self.path} lacks part {missing[0]}. Put the parts in one folder or, if one is "
                f"lost or damaged, {remedy}"
            )
        for part in self.parts:
            if part.ending and not part.sound.all():
                raise SessionError(f"{part.path} has a damaged index: {remedy}")

    def _span(self, from_s: float, to_s: float | None) -> tuple[int, int]:
        from_ns, to_ns = (
            self.start_ns + round(min(seconds * 1e9, LATEST_NS))
            for seconds in (max(from_s, 0), np.inf if to_s is None else to_s)
        )
        return from_ns, to_ns - 1

    def _between(
        self, first_ns: int, last_ns: int, streams: Collection[str] | None
    ) -> NDArray[np.intp]:
        self.require_streams(streams)
        positions, times = [np.empty(0, np.intp)], [np.empty(0, np.int64)]
        first_ns, last_ns = max(first_ns, 0), min(last_ns, LATEST_NS)
        if first_ns > last_ns:
            return positions[0]
        wanted = np.array([streams is None or name in streams for name in self.streams], bool)
        numbers = set(np.flatnonzero(wanted).tolist())
        for at in np.flatnonzero((self._first_ns <= last_ns) & (self._last_ns >= first_ns)):
            is_needed = not numbers.isdisjoint(self._summaries[at].streams)
            if is_needed and (part := self._series.get(self._numbers[at])):
                rows = part.between(first_ns, last_ns, wanted)
                positions.append(rows + self._first_rows[at])
                times.append(part.rows["time_ns"][rows])
        return np.concatenate(positions)[np.argsort(np.concatenate(times), kind="stable")]
