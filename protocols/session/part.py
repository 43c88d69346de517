"""One file of a session, and the rows in it."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, ValidationError

from dermaflow.protocols import wire
from dermaflow.protocols.dermoscopy import EncodedFrame, Frame
from dermaflow.protocols.messages import Event, Failure, Message, Origin, Record
from dermaflow.protocols.session.guarded import HDF5_ERRORS, PartFile, read_heading
from dermaflow.protocols.session.layout import (
    EVENTS,
    MOST_ARRAY_BYTES,
    MOST_JSON_BYTES,
    Contents,
    DamageError,
    SessionError,
    digest_of,
    parity_of,
)
from dermaflow.protocols.session.summary import Summary

UNSOUND = -2
"""In place of the stream of a row that cannot be trusted to say."""
MOST_OPEN = 16
MOST_TORN = 256
"""How far back from the end of an unclosed part rows are read when it is opened."""


class OpenFiles:
    """The parts that were read last. A session may have more than a process may open."""

    def __init__(self) -> None:
        self._files: OrderedDict[Path, PartFile] = OrderedDict()
        self._is_closed = False

    def __getitem__(self, path: Path) -> PartFile:
        self.require_open(path)
        if path not in self._files:
            self._files[path] = PartFile(path)
            if len(self._files) > MOST_OPEN:
                self._files.popitem(last=False)[1].close()
        self._files.move_to_end(path)
        return self._files[path]

    def require_open(self, path: Path) -> None:
        if self._is_closed:
            raise SessionError(f"{path} has been closed")

    def close(self) -> None:
        self._is_closed = True
        while self._files:
            self._files.popitem()[1].close()


class Part:
    def __init__(self, path: Path, files: OpenFiles, most_rows: int) -> None:
        self.path = path
        self.files = files
        heading = read_heading(path)
        self.version, self.number, self.manifest = heading.version, heading.number, heading.manifest
        self.rows = files[path].rows(most_rows)
        self.sound = self._sound_rows()
        """Which rows can be taken at their word on stream and time. Their data may yet be bad."""
        self._last_event = last = self._read_last_event()
        self.ending = last.kind if last and last.kind in ("end", "continued") else None
        """The kind of event that closed it: `end` or `continued`."""
        if not self.ending:
            self._distrust_torn_rows()
        self.streams = np.where(self.sound, self.rows["stream"].astype(np.int16), UNSOUND)
        """Each row's."""
        self.summary = Summary.of(self.manifest, self.number, self.streams, self.rows["time_ns"])

    def between(self, first_ns: int, last_ns: int, wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The numbers of the rows from then until then, by time, whose streams are `wanted`."""
        order, times = self._by_time
        rows = order[np.searchsorted(times, first_ns) : np.searchsorted(times, last_ns, "right")]
        chosen: NDArray[np.intp] = rows[wanted[self.streams[rows]]]
        return chosen

    def entries_of(self, stream: int) -> Iterator["Entry"]:
        return (Entry(self, int(number)) for number in np.flatnonzero(self.streams == stream))

    def events(self) -> Iterator[Event]:
        """Those that are whole. Most parts have only the last, and need not be opened again."""
        for entry in self.entries_of(EVENTS):
            if self._last_event and entry.number == len(self.rows) - 1:
                yield self._last_event
                return
            with suppress(SessionError):
                yield entry.event()

    @cached_property
    def _by_time(self) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        messages, times = np.flatnonzero(self.streams > EVENTS), self.rows["time_ns"]
        order = messages[np.argsort(times[messages], kind="stable")]
        return order, times[order]

    def _sound_rows(self) -> NDArray[np.bool_]:
        rows, size = self.rows, self.path.stat().st_size
        sound: NDArray[np.bool_] = (rows["stream"] >= EVENTS) & (rows["time_ns"] >= 0)
        sound &= rows["stream"] < len(self.manifest.streams)
        sound &= (rows["json_size"] > 0) & (rows["json_size"] <= min(size, MOST_JSON_BYTES))
        sound &= rows["arrays_size"] <= min(size, MOST_ARRAY_BYTES)
        if self.version > 1:
            sound &= rows["parity"] == parity_of(rows)
        # Rows that all point at the same bytes would make a small file take days to read.
        if (rows["json_size"] + rows["arrays_size"]).sum(where=sound) > 2 * size + (1 << 30):
            raise DamageError(f"{self.path} is damaged: its rows hold more than the file does")
        return sound

    def _read_last_event(self) -> Event | None:
        if len(self.rows) and self.rows[-1]["stream"] == EVENTS:
            with suppress(SessionError):
                return Entry(self, len(self.rows) - 1).event()
        return None

    def _distrust_torn_rows(self) -> None:
        """A power cut may have let the last rows reach the disk without their data."""
        for number in range(len(self.rows))[::-1][:MOST_TORN]:
            with suppress(SessionError):
                Entry(self, number).stored()
                return
            self.sound[number] = False


class _Heading(Record):
    """Of a message of any kind, known here or not."""

    model_config = ConfigDict(extra="ignore")

    origin: Origin


@dataclass(frozen=True)
class Entry:
    """One row of the index. Nothing else is read until it is asked for.

    Each way of reading it raises `DamageError` if it is not whole.
    """

    part: Part
    number: int

    @property
    def stream(self) -> int:
        return int(self.part.rows["stream"][self.number])

    @property
    def time_ns(self) -> int:
        return int(self.part.rows["time_ns"][self.number])

    def stored(self) -> tuple[bytes, NDArray[np.uint8]]:
        """The row's JSON and array bytes, once they have matched their digest."""
        if not self.part.sound[self.number]:
            raise self._damaged()
        json_at, json_size, at, size, digest = self.part.rows[self.number].item()[2:7]
        file = self.part.files[self.part.path]
        try:
            text: bytes = file.json[json_at : json_at + json_size].tobytes()
            data = file.arrays.read(at, size)
        except HDF5_ERRORS as error:
            raise self._damaged() from error
        if digest_of(text, [data]) != digest:
            raise self._damaged()
        return text, data

    def checked(self) -> tuple[bytes, NDArray[np.uint8]]:
        """As `stored`, and what it holds is well formed and agrees with the index."""
        text, data = self.stored()
        if self.stream == EVENTS:
            self._event(text)
        else:
            self._origin(self._split(text, data)[1])
        return text, data

    def event(self) -> Event:
        return self._event(self.stored()[0])

    def origin(self) -> Origin:
        return self._origin(self._split(*self.stored())[1])

    def message(self) -> Message:
        kind, text, arrays = self._split(*self.stored())
        try:
            message = wire.combine(kind, text, arrays)
        except ValidationError as error:
            raise self._damaged(f": it is no valid {kind}") from error
        if message.origin.time_ns != self.time_ns:
            raise self._damaged()
        return message

    def _event(self, text: bytes) -> Event:
        with suppress(ValidationError):
            if (event := Event.model_validate_json(text)).time_ns == self.time_ns:
                return event
        raise self._damaged()

    def _origin(self, text: bytes) -> Origin:
        with suppress(ValidationError):
            if (origin := _Heading.model_validate_json(text).origin).time_ns == self.time_ns:
                return origin
        raise self._damaged()

    def _split(self, text: bytes, data: NDArray[np.uint8]) -> tuple[str, bytes, list[NDArray[Any]]]:
        first_line, _, second_line = text.partition(b"\n")
        try:
            contents, arrays, at = Contents.model_validate_json(first_line), [], 0
            for layout in contents.arrays:
                view = layout.view(data.data[at : at + layout.nbytes])
                # An array that follows one of odd length needs a copy to be aligned.
                arrays.append(np.require(view, None, "A"))
                at += layout.nbytes
        except (ValueError, OverflowError) as error:
            raise self._damaged() from error
        if at != len(data) or not self._belongs(contents.kind):
            raise self._damaged()
        return contents.kind, second_line, arrays

    def _belongs(self, name: str) -> bool:
        """Whether the row's stream can carry that kind of message."""
        stated = list(self.part.manifest.streams.values())[self.stream]
        kind, carried = Message.kinds.get(name), Message.kinds.get(stated, Message)
        if kind is EncodedFrame and issubclass(Frame, carried):
            return True
        return kind is None or issubclass(kind, (carried, Failure))

    def _damaged(self, how: str = "") -> DamageError:
        return DamageError(f"{self.part.path}: row {self.number} is damaged{how}")
