"""Appends to a session. A message is safe from a kill as soon as `write` returns."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Event, Message
from dermaflow.protocols.session.layout import (
    EVENTS,
    FORMAT,
    FORMAT_VERSION,
    ROW,
    Contents,
    Manifest,
    find_parts,
    part_path,
)


class SessionWriter:
    """Starts a session at `path`, which must not exist; or, with `resume`, adds a part to it.

    A `sealed` part gets its name only once it is closed and synced, so that after a power cut it is
    there whole or not at all.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        *,
        resume: bool = False,
        sealed: bool = False,
        part_bytes: int | None = None,
    ) -> None:
        self._path = path
        self._manifest = manifest
        self._part_bytes = part_bytes
        self._streams = {name: number for number, name in enumerate(manifest.streams)}
        if not resume and (earlier := find_parts(path)):
            raise FileExistsError(f"{next(iter(earlier.values()))} exists: choose another name")
        self._part = _Part(path, manifest, sealed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._part.abandon()
        else:
            self.close()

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
        self._part.append(EVENTS, event.time_ns, event.model_dump_json().encode() + b"\n", [])

    def append(
        self, stream: int, time_ns: int, text: bytes, arrays: Sequence[NDArray[Any]]
    ) -> None:
        """Adds one row as it is, without reading it as a message."""
        size = len(text) + sum(array.nbytes for array in arrays)
        if self._part_bytes and self._part.size and self._part.size + size > self._part_bytes:
            following = _Part(self._path, self._manifest, sealed=False)
            self._end_part("continued")
            self._part = following
        self._part.append(stream, time_ns, text, arrays)

    def close(self) -> None:
        self._end_part("end")

    def _end_part(self, kind: Literal["continued", "end"]) -> None:
        self.note(Event(time_ns=time.time_ns(), node="", kind=kind))
        self._part.close()


class _Part:
    """One file. In SWMR mode HDF5 orders its writes so that the file is valid after each."""

    def __init__(self, first: Path, manifest: Manifest, sealed: bool) -> None:
        number = max(find_parts(first), default=0) + 1
        self.size = 0
        self._path = part_path(first, number)
        self._sealed = sealed
        # Until SWMR starts a kill could leave it unreadable, so it has its name no sooner.
        self._nascent = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        self._nascent.touch(0o600)
        try:
            self._file = h5py.File(self._nascent, "w", libver=("v110", "v110"), rdcc_nbytes=0)
            self._file.attrs["format"] = FORMAT
            self._file.attrs["version"] = FORMAT_VERSION
            self._file.attrs["part"] = number
            self._file.attrs["manifest"] = manifest.model_dump_json()
            self._index = _Heap(self._file, "index", ROW, chunk=512)
            self._json = _Heap(self._file, "json", np.uint8, chunk=64 << 10)
            self._arrays = _Heap(self._file, "arrays", np.uint8, chunk=1 << 20)
            self._file.swmr_mode = True
            if not sealed:
                self._publish()
        except OSError:
            self._nascent.unlink()
            raise

    def append(
        self, stream: int, time_ns: int, text: bytes, arrays: Sequence[NDArray[Any]]
    ) -> None:
        data = [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]
        digest = xxhash.xxh3_64(text)
        for piece in data:
            digest.update(piece.data)
        # The row comes last: once it is there, so is all that it points to.
        arrays_span = self._arrays.append(data)
        json_span = self._json.append([np.frombuffer(text, np.uint8)])
        row = (stream, time_ns, *json_span, *arrays_span, digest.intdigest())
        self._index.append([np.array([row], ROW)])
        self.size += len(text) + arrays_span[1]

    def close(self) -> None:
        self._file.close()
        if self._sealed:
            _sync(self._nascent)
            self._publish()
        else:
            _sync(self._path)
        _sync(self._path.parent)

    def abandon(self) -> None:
        with suppress(OSError, RuntimeError):
            self._file.close()
        self._nascent.unlink(missing_ok=True)

    def _publish(self) -> None:
        self._path.touch(0o600, exist_ok=False)
        self._nascent.replace(self._path)


class _Heap:
    """A one-dimensional dataset that only grows."""

    def __init__(self, file: h5py.File, name: str, dtype: DTypeLike, chunk: int) -> None:
        self._dataset = file.create_dataset(
            name, (0,), dtype, maxshape=(None,), chunks=(chunk,), fill_time="never"
        )
        self._end = 0

    def append(self, pieces: Sequence[NDArray[Any]]) -> tuple[int, int]:
        """Writes and flushes. Returns where the pieces start, and their length together."""
        start, size = self._end, sum(map(len, pieces))
        if size:
            self._dataset.resize((start + size,))
            for piece in pieces:
                self._dataset[self._end : self._end + len(piece)] = piece
                self._end += len(piece)
            self._dataset.flush()
        return start, size


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
