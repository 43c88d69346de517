"""A message packed as ZeroMQ frames: a header, its JSON, then each array that has no slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Message, Record
from dermaflow.protocols.pool import Pool

INLINE_BYTES = 64 << 10
"""Smaller arrays are quicker through the socket than through a slot."""

Mark = Literal["step", "end"]


class Handle(wire.Layout):
    place: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The slot and the offset in it, or None if the bytes follow as a frame."""


class Header(Record):
    seq: int
    """Counts the output's messages from 1, across restarts. A mark repeats the last number."""
    mark: Mark | None = None
    kind: str = ""
    life: int = 0
    arrays: tuple[Handle, ...] = ()


@dataclass(frozen=True, slots=True)
class Parcel:
    seq: int
    frames: list[bytes]
    size: int = 0
    essential: bool = True
    mark: Mark | None = None
    held: Sequence[NDArray[Any]] = ()
    """Keeps the sender's hold on the slots for as long as the parcel is queued or in flight."""


def pack_mark(mark: Mark, seq: int) -> Parcel:
    return Parcel(seq, [Header(seq=seq, mark=mark).model_dump_json().encode()], mark=mark)


def pack(message: Message, seq: int, pool: Pool, *, inline: bool = False) -> Parcel:
    text, arrays = wire.split(message)
    handles, held, frames = [], [], []
    for array in arrays:
        shared = None if inline else _shared(array, pool)
        if shared is None:
            frames.append(array.tobytes())
            handles.append(Handle.of(array))
        else:
            held.append(shared)
            handles.append(Handle.of(shared, place=pool.locate(shared)))
    header = Header(seq=seq, kind=type(message).__name__, life=pool.life, arrays=tuple(handles))
    size = len(text) + sum(array.nbytes for array in arrays)
    frames = [header.model_dump_json().encode(), text, *frames]
    return Parcel(seq, frames, size, message.essential, held=held)


def unpack(header: Header, frames: Sequence[bytes], pool: Pool, sender: int) -> Message | None:
    """The message, or None if its sender has died and its slots may have been reused."""
    text, *inline = frames
    arrays = [
        pool.open(*handle.place, handle.shape, np.dtype(handle.dtype))
        if handle.place
        else handle.view(inline.pop(0))
        for handle in header.arrays
    ]
    if any(handle.place for handle in header.arrays) and not pool.is_alive(sender, header.life):
        return None
    return wire.combine(header.kind, text, arrays)


def _shared(array: NDArray[Any], pool: Pool) -> NDArray[Any] | None:
    """`array` in a slot, copied there if need be; or None if it is to travel as a frame."""
    if array.nbytes < INLINE_BYTES:
        return None
    if pool.locate(array):
        array.flags.writeable = False
        return array
    slot = pool.borrow(array.shape, array.dtype)
    if not pool.locate(slot):
        return None
    np.copyto(slot, array)
    return slot
