"""Reads a session: closed, killed, or still being written."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from dermaflow.protocols.messages import Event, Message
from dermaflow.protocols.session.guarded import is_session
from dermaflow.protocols.session.layout import EVENTS, MOST_ROWS, SessionError, find_parts
from dermaflow.protocols.session.part import Entry, OpenFiles, Part

__all__ = ["Entry", "Session", "is_session"]

UNSOUND = -2
"""In place of the stream of a row that cannot be trusted to say."""
LATEST_NS = 2**63 - 1


class Session:
    """A recording, named by its first file.

    with Session("exam.h5") as session:
        for stream, message in session.messages(["probe.scans"]): ...
    """

    def __init__(self, path: Path | str) -> None:
        self.path = path = Path(path)
        if not path.is_file():
            raise SessionError(f"there is no file {path}")
        self.parts: list[Part] = []
        self.ruined: dict[int, SessionError] = {}
        """Why each part that is there cannot be opened, by its number."""
        self._files = OpenFiles()
        with ExitStack() as stack:
            stack.callback(self._files.close)
            self._open_parts()
            stack.pop_all()
        self.manifest = self.parts[0].manifest
        self.streams = list(self.manifest.streams)
        self._first_rows = np.cumsum([0, *(len(part.rows) for part in self.parts)])
        self._times = np.concatenate([part.rows["time_ns"] for part in self.parts])
        self._streams = np.concatenate(
            [np.where(p.sound, p.rows["stream"].astype(np.int16), UNSOUND) for p in self.parts]
        )
        times = self._times[self._streams >= 0]
        self.start_ns = int(times.min()) if len(times) else 0
        self.duration_s = (int(times.max()) - self.start_ns) / 1e9 if len(times) else 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def select(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> NDArray[np.intp]:
        """Positions for `entry`, in order of capture. Seconds count from the first message."""
        from_ns, to_ns = (
            self.start_ns + round(min(seconds * 1e9, LATEST_NS))
            for seconds in (max(from_s, 0), np.inf if to_s is None else to_s)
        )
        return self._between(from_ns, to_ns - 1, self.streams if streams is None else streams)

    def at(self, time_ns: int, streams: Collection[str]) -> list[int]:
        """The positions of the messages that were captured at exactly this time."""
        return [int(position) for position in self._between(time_ns, time_ns, streams)]

    def streams_of(self, kind: type[Message]) -> list[str]:
        kinds = self.manifest.streams
        return [name for name in kinds if issubclass(Message.kinds.get(kinds[name], Message), kind)]

    def entry(self, position: int | np.integer) -> Entry:
        part = int(np.searchsorted(self._first_rows, position, side="right")) - 1
        return Entry(self.parts[part], int(position - self._first_rows[part]))

    def entries(self) -> Iterator[Entry]:
        """Every row, events too, in the order written."""
        return (Entry(part, number) for part in self.parts for number in range(len(part.rows)))

    def messages(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> Iterator[tuple[str, Message]]:
        for entry in map(self.entry, self.select(streams, from_s, to_s)):
            yield self.streams[entry.stream], entry.message()

    def count(self, stream: str) -> int:
        return int(np.count_nonzero(self._streams == self.streams.index(stream)))

    def dropped(self, stream: str) -> int:
        """Messages that were sent to the recorder and are not in the session."""
        gaps = [event.facts for event in self.events if event.kind == "gap"]
        counts = [gap.get("count") for gap in gaps if gap.get("stream") == stream]
        return sum(count for count in counts if isinstance(count, int))

    def is_simulated(self, stream: str) -> bool:
        for entry in map(self.entry, np.flatnonzero(self._streams == self.streams.index(stream))):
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
        events = []
        for entry in map(self.entry, np.flatnonzero(self._streams == EVENTS)):
            with suppress(SessionError):
                events.append(entry.event())
        return events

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
        there = {part.number for part in self.parts} | self._empty
        return sorted(set(range(1, last + 1)) - there | set(self.ruined))

    @property
    def unsound_rows(self) -> int:
        """Rows that no selection has, since their stream and time are in doubt."""
        return int(np.count_nonzero(self._streams == UNSOUND))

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

    def _open_parts(self) -> None:
        self._empty = set()
        rows = 0
        for number, path in find_parts(self.path).items():
            try:
                if number > 1 and not path.stat().st_size:  # It was killed as it took its name.
                    self._empty.add(number)
                    continue
                part = Part(path, self._files, MOST_ROWS - rows)
            except (SessionError, OSError) as error:
                self.ruined[number] = (
                    error if isinstance(error, SessionError) else SessionError(str(error))
                )
                continue
            first = self.parts[0] if self.parts else part
            if _identity(part) != _identity(first):
                raise SessionError(f"{path} is not from the same session as {self.path}")
            if number not in (1, part.number):
                raise SessionError(
                    f"{path} is part {part.number} of its session, under a wrong name"
                )
            self.parts.append(part)
            rows += len(part.rows)
        if not self.parts:
            raise self.ruined[1]

    def _between(self, first_ns: int, last_ns: int, streams: Collection[str]) -> NDArray[np.intp]:
        for name in set(streams) - set(self.streams):
            raise SessionError(f"no stream {name!r}: the session has {', '.join(self.streams)}")
        if first_ns > LATEST_NS or last_ns < 0:
            return np.empty(0, np.intp)
        order, times = self._by_time
        start = np.searchsorted(times, max(first_ns, 0))
        positions = order[start : np.searchsorted(times, min(last_ns, LATEST_NS), side="right")]
        # Events and unsound rows have negative numbers, and so look up the last two.
        is_wanted = np.array([*(name in streams for name in self.streams), False, False])
        chosen: NDArray[np.intp] = positions[is_wanted[self._streams[positions]]]
        return chosen

    @cached_property
    def _by_time(self) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        order = np.argsort(self._times, kind="stable")
        return order, self._times[order]


def _identity(part: Part) -> object:
    return part.manifest.id, list(part.manifest.streams.items())
