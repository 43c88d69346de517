"""Appends to a session. A message is safe from a kill as soon as `write` returns."""

import errno
import glob
import time
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Event, Message
from dermaflow.protocols.session.appending import NewPart
from dermaflow.protocols.session.layout import (
    EVENTS,
    LATEST_NS,
    MOST_ARRAY_BYTES,
    MOST_JSON_BYTES,
    MOST_ROWS,
    Contents,
    Manifest,
    digest_of,
    find_parts,
)


class SessionWriter:
    """Starts a session at `path`, which must not exist; or, with `resume`, adds parts to it.

    A write that raises OSError has harmed nothing, and may be tried again.

    A `sealed` part gets its name only once it is closed and synced, so that after a power cut it is
    there whole or not at all. `written` is a session's `last_rows`: what a killed writer
    had in hand is then not there twice. `rows` is how many the session has.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        *,
        resume: bool = False,
        sealed: bool = False,
        part_bytes: int | None = None,
        written: Container[tuple[int, int]] = (),
        rows: int = 0,
    ) -> None:
        self._path = path
        self._manifest = manifest
        self._sealed = sealed
        self._part_bytes = part_bytes
        self._written = written
        self._rows = rows
        self._streams = {name: number for number, name in enumerate(manifest.streams)}
        self._part: NewPart | None = None
        if resume:
            for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*"):
                left_by_a_kill.unlink(missing_ok=True)
        elif earlier := find_parts(path):
            raise FileExistsError(f"{next(iter(earlier.values()))} exists: choose another name")
        else:
            self._open_part()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self.close()
        elif self._part and self._part.is_open:
            self._part.abandon()

    def write(self, stream: str, message: Message) -> None:
        text, arrays = wire.split(message)
        self.write_split(stream, type(message).__name__, message.origin.time_ns, text, arrays)

    def write_split(
        self, stream: str, kind: str, time_ns: int, text: bytes, arrays: Sequence[NDArray[Any]]
    ) -> None:
        """Writes a message that is in its wire form, and may be of a kind unknown here."""
        contents = Contents(kind=kind, arrays=tuple(map(wire.Layout.of, arrays)))
        text = b"%b\n%b\n" % (contents.model_dump_json().encode(), text)
        self.append(self._streams[stream], time_ns, text, arrays)

    def note(self, event: Event) -> None:
        self.append(EVENTS, event.time_ns, _line(event), [])

    def append(
        self, stream: int, time_ns: int, text: bytes, arrays: Sequence[NDArray[Any]]
    ) -> None:
        """Adds one row as it is, without reading it as a message."""
        size = sum(array.nbytes for array in arrays)
        if len(text) > MOST_JSON_BYTES or size > MOST_ARRAY_BYTES or not 0 <= time_ns <= LATEST_NS:
            raise ValueError("a session cannot hold a message of this size or time")
        # The last rows are for counting what no longer fits, and for closing.
        if self._rows >= MOST_ROWS * (0.99 if stream == EVENTS else 0.95):
            raise OSError(errno.EFBIG, "the session is as long as one can be", str(self._path))
        data = [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]
        if (stream, digest := digest_of(text, data)) not in self._written:
            self._part_with_room(len(text), size).append(stream, time_ns, text, data, digest)
            self._rows += 1

    def sync(self) -> None:
        """Makes what has been written safe from a power cut."""
        if self._part and self._part.is_open:
            self._part.sync()

    def close(self, last_words: Iterable[Event] = ()) -> None:
        """Room is always kept for closing, and for a few events with it."""
        if events := list(last_words):
            self._open_part()
        if self._part and self._part.is_open:
            _end(self._part, "end", events)

    def _open_part(self) -> NewPart:
        if not (self._part and self._part.is_open):
            self._part = NewPart(self._path, self._manifest, self._sealed)
        return self._part

    def _part_with_room(self, json_size: int, arrays_size: int) -> NewPart:
        part = self._open_part()
        too_long = self._part_bytes and part.size + json_size + arrays_size > self._part_bytes
        if not (too_long and part.size):
            try:
                part.reserve(json_size, arrays_size)
                return part
            except OSError as error:  # A limit on one file's size only ends the part sooner.
                if error.errno != errno.EFBIG or self._sealed or not part.has_arrays:
                    raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._part = NewPart(self._path, self._manifest, self._sealed)
        _end(part, "continued")
        return self._part_with_room(json_size, arrays_size)


def _end(part: NewPart, kind: Literal["continued", "end"], events: Sequence[Event] = ()) -> None:
    for event in [*events, Event(time_ns=time.time_ns(), node="", kind=kind)]:
        text = _line(event)
        part.append(EVENTS, event.time_ns, text, [], digest_of(text))
    part.close()


def _line(event: Event) -> bytes:
    return event.model_dump_json().encode() + b"\n"
