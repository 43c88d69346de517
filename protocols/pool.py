"""Shared-memory slots for large arrays, so that only a handle crosses a link.

A slot is a file in the run's folder that one node writes and any node may map. A table holds one
byte for each slot and node, which that node sets while it has an array in the slot. Each byte has
one writer, so there are no locks for a killed process to leave behind.

A sender keeps its hold until the reader has acknowledged the message, and the reader takes its own
hold first. Holds therefore only move downstream, and nodes are numbered from upstream to
downstream: a scan of a row in order cannot miss a hold that is changing hands.
"""

import math
import mmap
import os
import shutil
import time
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SLOTS_PER_NODE = 64
MOST_HELD = 24
"""Other nodes' slots that one node may hold. Past that it gets copies, and starves nobody."""
SPARE_BYTES = 4 << 20
"""Shared memory that slots leave for everything else."""


def has_room(folder: Path, size: int) -> bool:
    return shutil.disk_usage(folder).free >= size + SPARE_BYTES


def map_file(path: Path, *, writable: bool = True) -> mmap.mmap:
    with path.open("r+b" if writable else "rb") as file:
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        return mmap.mmap(file.fileno(), 0, access=access)


class Holds:
    """The shared table: each node's life (its restart count), and who holds which slot."""

    def __init__(self, folder: Path, nodes: int) -> None:
        memory = memoryview(map_file(folder / "holds"))
        self.nodes = nodes
        self.lives = memory[: 8 * nodes].cast("q")
        self.cells = memory[8 * nodes :]

    @classmethod
    def create(cls, folder: Path, nodes: int) -> "Holds":
        (folder / "holds").write_bytes(bytes(8 * nodes + nodes * SLOTS_PER_NODE * nodes))
        return cls(folder, nodes)

    def is_free(self, slot: int) -> bool:
        return not any(self.cells[slot * self.nodes : (slot + 1) * self.nodes])

    def reclaim(self, node: int) -> None:
        """Voids a dead node's holds, and the handles it sent that nobody has opened yet."""
        self.lives[node] += 1
        # A reader that saw the old life has set its hold already: let that write reach every core.
        time.sleep(0.001)
        self.cells[node :: self.nodes] = bytes(self.nodes * SLOTS_PER_NODE)


class Lease(weakref.ref[NDArray[Any]]):
    """Watches one array in a slot. Every view of the array keeps it, and so the hold, alive."""

    __slots__ = "array_id", "place"
    array_id: int
    place: tuple[int, int]


class Pool:
    """One node's access to the slots of a run."""

    def __init__(self, folder: Path, node: int, nodes: int) -> None:
        self._folder = folder
        self._node = node
        self._holds = Holds(folder, nodes)
        self._own = range(node * SLOTS_PER_NODE, (node + 1) * SLOTS_PER_NODE)
        self._mapped: dict[int, mmap.mmap] = {}
        self._leases: dict[int, Lease] = {}
        self._held: dict[int, int] = {}
        """How many leases each slot has."""
        self._ended: deque[Lease] = deque()
        """An array may die in any thread, so the table is left to `collect`."""
        self._used: set[int] = set()
        self.life: int = self._holds.lives[node]

    def borrow(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """A writable array in a slot or, when slots or shared memory have run out, on the heap."""
        self.collect()
        size = math.prod(shape) * dtype.itemsize
        slot = self._reserve(size) if size else None
        if slot is None:
            return np.empty(shape, dtype)
        return self._lease(slot, 0, shape, dtype)

    def locate(self, array: NDArray[Any]) -> tuple[int, int] | None:
        """The slot and offset of an array that can go by handle as it is."""
        whole = array
        while isinstance(base := whole.base, np.ndarray):
            whole = base
        lease = self._leases.get(id(whole))
        if lease is None or lease() is not whole or not array.flags.c_contiguous:
            return None
        if array is whole:
            return lease.place
        slot, offset = lease.place
        return slot, offset + _address(array) - _address(whole)

    def open(
        self, slot: int, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        """A read-only view of another node's array. Trust it only if `is_alive` holds after."""
        end = offset + math.prod(shape) * dtype.itemsize
        if self._mapped_size(slot) < end and self._map(slot) < end:
            raise ValueError(f"an array runs past the end of slot {slot}")
        array = self._lease(slot, offset, shape, dtype)
        if len(self._held) > MOST_HELD and self._foreign_holds() > MOST_HELD:
            array = array.copy()
        array.setflags(write=False)
        return array

    def is_alive(self, node: int, life: int) -> bool:
        """Whether the holds that `node` had in that life still stand."""
        return self._holds.lives[node] == life

    def collect(self) -> None:
        """Lets go of the slots whose arrays are gone."""
        while self._ended:
            lease = self._ended.popleft()
            if self._leases.get(lease.array_id) is lease:  # A newer array may have that id.
                del self._leases[lease.array_id]
            slot = lease.place[0]
            self._held[slot] -= 1
            if not self._held[slot]:
                del self._held[slot]
                self._holds.cells[slot * self._holds.nodes + self._node] = 0

    def trim(self) -> None:
        """Gives back the memory and descriptor of each slot not used since the last call."""
        for slot in self._mapped.keys() - self._used:
            del self._mapped[slot]
        for slot in self._own:
            # Others may keep their maps: the file is as long again before they are sent a handle.
            if slot not in self._used and self._holds.is_free(slot):
                with suppress(FileNotFoundError):
                    os.truncate(self._path(slot), 0)
        self._used.clear()

    def _foreign_holds(self) -> int:
        return sum(slot not in self._own for slot in self._held)

    def _reserve(self, size: int) -> int | None:
        """The first free slot that is large enough, which is the likeliest to be in cache."""
        too_small = None
        for slot in self._own:
            if slot in self._held or not self._holds.is_free(slot):
                continue
            if self._mapped_size(slot) >= size:
                return slot
            if too_small is None:
                too_small = slot
            if slot not in self._mapped:
                break
        return too_small if too_small is not None and self._grow(too_small, size) else None

    def _grow(self, slot: int, size: int) -> bool:
        if not has_room(self._folder, size):
            return False
        try:
            # Writing reserves the pages now. Left sparse, they would be a SIGBUS on first use.
            with self._path(slot).open("ab") as file:
                file.write(bytes(max(size - file.tell(), 0)))
        except OSError:
            return False
        self._map(slot)
        return True

    def _map(self, slot: int) -> int:
        memory = self._mapped[slot] = map_file(self._path(slot), writable=slot in self._own)
        return len(memory)

    def _mapped_size(self, slot: int) -> int:
        return len(self._mapped.get(slot, b""))

    def _path(self, slot: int) -> Path:
        return self._folder / f"slot-{slot}"

    def _lease(
        self, slot: int, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        array: NDArray[Any] = np.ndarray(shape, dtype, self._mapped[slot], offset)
        lease = self._leases[id(array)] = Lease(array, self._ended.append)
        lease.array_id, lease.place = id(array), (slot, offset)
        self._held[slot] = self._held.get(slot, 0) + 1
        self._used.add(slot)
        self._holds.cells[slot * self._holds.nodes + self._node] = 1
        return array


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
