"""Plays large arrays straight from the file, in one call where their chunks lie end to end.

HDF5 asks for a chunk at a time, and the system reads ahead only as far as it is asked for at once.
"""

import os
import sys
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

LARGE_BYTES = 1 << 20
NEAR_BYTES = 32 << 20
LEAST_STREAK = 3
"""So many large reads, each near the last, are playback. A seek is quicker through HDF5."""


class ArrayHeap:
    """The `arrays` of a file that has passed `read_heading`. What it gives is not yet checked."""

    def __init__(self, dataset: h5py.Dataset, descriptor: int) -> None:
        self._dataset = dataset
        self._descriptor = descriptor
        self._streak = self._last = self._furthest = 0

    def read(self, at: int, size: int) -> NDArray[np.uint8]:
        if size >= LARGE_BYTES:
            self._streak = self._streak + 1 if abs(at - self._last) < NEAR_BYTES else 0
            self._last = at + size
            if self._streak >= LEAST_STREAK and (data := self._play(at, size)) is not None:
                return data
        return self._dataset[at : at + size] if size else np.empty(0, np.uint8)

    def _play(self, at: int, size: int) -> NDArray[np.uint8] | None:
        """None unless every byte was there."""
        starts, addresses = self._runs
        if at + size > starts[-1]:
            return None
        data, done = np.empty(size, np.uint8), 0
        while done < size:
            run = bisect_right(starts, at + done) - 1
            piece = data[done : starts[run + 1] - at]
            address = addresses[run] + at + done - starts[run]
            if os.preadv(self._descriptor, [piece.data], address) != len(piece):
                return None
            done += len(piece)
            # Left in the cache, footage would take fresh memory for each frame, at more than the
            # cost of reading it. What is played again, as in a loop, does stay.
            if at >= self._furthest and sys.platform == "linux":
                behind = min(address - addresses[run], size)
                span = address - behind, behind + len(piece)
                os.posix_fadvise(self._descriptor, *span, os.POSIX_FADV_DONTNEED)
        self._furthest = max(self._furthest, at + size)
        return data

    @cached_property
    def _runs(self) -> tuple[list[int], list[int]]:
        """Where each run of chunks starts in the heap (and the last ends), and in the file."""
        starts: list[int] = []
        addresses: list[int] = []
        dataset, end = self._dataset, 0
        size = dataset.shape[0]

        def note(chunk: Any) -> bool | None:
            nonlocal end
            if chunk.chunk_offset[0] != end:
                return True
            if not starts or chunk.byte_offset - addresses[-1] != end - starts[-1]:
                starts.append(end)
                addresses.append(chunk.byte_offset)
            end += chunk.size
            return end >= size or None

        if size and dataset.chunks and max(size, *dataset.chunks) <= self._file_size():
            with suppress(OSError, RuntimeError, ValueError, AttributeError):  # The last: old HDF5.
                # The walk stops at the last chunk. Without that, a forged one could take minutes.
                dataset.id.read_direct_chunk((size - 1 - (size - 1) % dataset.chunks[0],))
                dataset.id.chunk_iter(note)
        return [*starts, min(end, size)], addresses

    def _file_size(self) -> int:
        return os.fstat(self._descriptor).st_size
