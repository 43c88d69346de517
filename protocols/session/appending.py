"""Writes one part's HDF5 file, so that it is valid after every write and every failed one."""

import errno
import io
import os
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dermaflow.protocols import disk
from dermaflow.protocols.session.layout import (
    FORMAT,
    FORMAT_VERSION,
    LEAST_CHUNK,
    ROW,
    Manifest,
    digest_of,
    find_parts,
    parity_of,
    part_path,
)
from dermaflow.protocols.session.summary import Summary

HEAPS = {"index": (ROW, LEAST_CHUNK), "json": (np.uint8, 64 << 10), "arrays": (np.uint8, 256 << 10)}
"""Each dataset's type and chunk."""
SLACK_BYTES = 160 << 10
"""The most that small rows can add to a file: a chunk of JSON, one of the index, and metadata."""
OPTIONS = {
    "libver": ("v110", "v110"),
    "rdcc_nbytes": 0,
    # Metadata is rewritten in place. A piece that lay across two pages could be torn.
    "alignment_threshold": 1,
    "alignment_interval": 4096,
}


class NewPart:
    """The next part of the session at `first`. In SWMR mode HDF5 orders its writes safely.

    HDF5 may crash the process once one of its writes has failed. So room is reserved before each
    row, and a file that fails all the same is left as it is, as if its writer had been killed.
    """

    def __init__(self, first: Path, manifest: Manifest, sealed: bool) -> None:
        number = max(find_parts(first), default=0) + 1
        self.size = 0
        self.has_arrays = False
        self.is_open = True
        self._path = part_path(first, number)
        self._manifest, self._number = manifest, number
        self._streams, self._times = array("h"), array("q")
        self._sealed = sealed
        self._nascent = first.with_name(f".{first.name}.{os.getpid()}")
        with ExitStack() as stack:
            self._nascent.touch(0o600, exist_ok=False)
            stack.callback(self._nascent.unlink, missing_ok=True)
            size = self._nascent.write_bytes(_empty_part(number, manifest))
            self._backing = disk.Backing(self._nascent)
            stack.callback(self._backing.close)
            self._file = h5py.File(self._nascent, "r+", **OPTIONS)
            stack.pop_all()
        with self._or_abandoned():
            self._file.swmr_mode = True
            self._heaps = {name: _Heap(self._file[name]) for name in HEAPS}
            self._backing.reserve(size + 2 * SLACK_BYTES)
            if not sealed:
                self._backing.sync()
                disk.publish(self._nascent, self._path)

    def reserve(self, json_size: int, arrays_size: int) -> None:
        """Raises OSError unless there is room for such a row, and to close the part after it.

        A row with arrays must leave more, so that a full disk still takes the count of its losses.
        """
        room = json_size + 2 * SLACK_BYTES
        if arrays_size:
            room += arrays_size + arrays_size // 256 + HEAPS["arrays"][1] + SLACK_BYTES
        self._backing.reserve(self._file.id.get_filesize() + room)

    def append(
        self, stream: int, time_ns: int, text: bytes, data: Sequence[NDArray[np.uint8]], digest: int
    ) -> None:
        with self._or_abandoned():
            self._backing.check()
            # The row comes last: once it is there, so is all that it points to.
            arrays_span = self._heaps["arrays"].append(data)
            json_span = self._heaps["json"].append([np.frombuffer(text, np.uint8)])
            rows = np.array([(stream, time_ns, *json_span, *arrays_span, digest, 0)], ROW)
            rows["parity"] = parity_of(rows)
            self._heaps["index"].append([rows])
        self._streams.append(stream)
        self._times.append(time_ns)
        self.size += len(text) + arrays_span[1]
        self.has_arrays |= arrays_span[1] > 0

    def sync(self) -> None:
        with self._or_abandoned():
            self._backing.sync()

    def close(self) -> None:
        with self._or_abandoned():
            self._backing.sync()  # Or the mark that it is closed could reach the disk first.
            size = self._file.id.get_filesize()
            with os.fdopen(os.dup(self._file.id.get_vfd_handle()), "wb") as raw:
                self._file.close()
                with suppress(OSError):  # Without a summary, it is only slower to open.
                    size += os.pwrite(raw.fileno(), self._summary().as_stored(), size)
            self._backing.trim(size)
            self._backing.sync()
            if self._sealed:
                disk.publish(self._nascent, self._path)
        self.is_open = False
        self._backing.close()

    def abandon(self) -> None:
        """HDF5 cannot let go of a file without writing to it, so it is given another."""
        self.is_open = False
        if self._file:
            scratch = _scratch_file()
            os.dup2(scratch, self._file.id.get_vfd_handle())
            os.close(scratch)
            with suppress(OSError, RuntimeError):
                self._file.close()
        self._backing.close()
        with suppress(OSError):
            self._nascent.unlink()

    def _summary(self) -> Summary:
        streams, times = np.asarray(self._streams), np.asarray(self._times)
        return Summary.of(self._manifest, self._number, streams, times)

    @contextmanager
    def _or_abandoned(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            self.abandon()
            # HDF5's own text is a page of buffers and offsets.
            number = getattr(error, "errno", None) or errno.EIO
            raise OSError(number, os.strerror(number), str(self._path)) from error


class _Heap:
    """A one-dimensional dataset that only grows."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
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


def _empty_part(number: int, manifest: Manifest) -> bytes:
    """Made in memory, where no write can fail."""
    image, text = io.BytesIO(), manifest.model_dump_json()
    with h5py.File(image, "w", **OPTIONS) as file:
        file.attrs["format"] = FORMAT
        file.attrs["version"] = FORMAT_VERSION
        file.attrs["part"] = number
        file.attrs["manifest"] = text
        file.attrs["manifest_digest"] = np.uint64(digest_of(text.encode()))
        for name, (dtype, chunk) in HEAPS.items():
            file.create_dataset(
                name, (0,), dtype, maxshape=(None,), chunks=(chunk,), fill_time="never"
            )
    return image.getvalue()


def _scratch_file() -> int:
    if sys.platform == "linux":
        return os.memfd_create("abandoned")
    return os.open(os.devnull, os.O_RDWR)
