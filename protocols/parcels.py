"""A message packed as ZeroMQ frames: a header, its JSON, then each array that has no slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Message, Record
from dermaflow.protocols.pool import Pool

INLINE_BYTES = 64 << 10
"""Smaller arrays are quicker through the socket than through a slot."""
MOST_HEADER_BYTES = 16 << 10

Mark = Literal["step", "end"]


class Handle(wire.Layout):
    place: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The slot and the offset in it, or None if the bytes follow as a frame."""


class Header(Record):
    seq: Annotated[int, Field(ge=0, lt=2**63)]
    """Counts the output's messages from 1, across restarts. A mark repeats the last number."""
    mark: Mark | None = None
    kind: str = ""
    life: int = 0
    arrays: tuple[Handle, ...] = ()

    @classmethod
    def read(cls, frame: bytes) -> Self:
        if len(frame) > MOST_HEADER_BYTES:
            raise ValueError(f"a header may have {MOST_HEADER_BYTES:,} bytes at most")
        return cls.model_validate_json(frame)


@dataclass(frozen=True, slots=True, eq=False)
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


def pack(message: Message, seq: int, pool: Pool) -> Parcel:
    """With each large array in a slot."""
    text, arrays = wire.split(message)
    shared = [_shared(array, pool) for array in arrays]
    return _parcel(message, seq, pool.life, text, [(each, pool.locate(each)) for each in shared])


def pack_inline(message: Message, seq: int, life: int = 0) -> Parcel:
    """With every array as a frame, for a reader that cannot or may not use shared memory."""
    text, arrays = wire.split(message)
    return _parcel(message, seq, life, text, [(array, None) for array in arrays])


def unpack(header: Header, frames: Sequence[bytes], pool: Pool, sender: int) -> Message | None:
    """The message, or None if its sender has died and its slots may have been reused."""
    opened = {
        number: pool.open(*handle.place, handle.shape, np.dtype(handle.dtype))
        for number, handle in enumerate(header.arrays)
        if handle.place
    }
    if opened and not pool.is_alive(sender, header.life):
        return None
    return _message(header, frames, opened)


def unpack_inline(header: Header, frames: Sequence[bytes]) -> Message:
    return _message(header, frames, {})


def _parcel(
    message: Message,
    seq: int,
    life: int,
    text: bytes,
    arrays: list[tuple[NDArray[Any], tuple[int, int] | None]],
) -> Parcel:
    handles = tuple(Handle.of(array, place=place) for array, place in arrays)
    header = Header(seq=seq, kind=type(message).__name__, life=life, arrays=handles)
    inline = [array.tobytes() for array, place in arrays if not place]
    return Parcel(
        seq,
        [header.model_dump_json().encode(), text, *inline],
        size=len(text) + sum(array.nbytes for array, _ in arrays),
        essential=message.essential,
        held=[array for array, place in arrays if place],
    )


def _message(header: Header, frames: Sequence[bytes], opened: dict[int, NDArray[Any]]) -> Message:
    if len(frames) != 1 + len(header.arrays) - len(opened):
        raise ValueError(f"{len(frames)} frames follow a header of {len(header.arrays)} arrays")
    inline = iter(frames[1:])
    arrays = [
        opened[number] if number in opened else handle.view(next(inline))
        for number, handle in enumerate(header.arrays)
    ]
    return wire.combine(header.kind, frames[0], arrays)


def _shared(array: NDArray[Any], pool: Pool) -> NDArray[Any]:
    """`array` in a slot, copied there if need be; or as it is, if it is small or none is free."""
    if pool.locate(array):
        array.flags.writeable = False
    elif array.nbytes >= INLINE_BYTES and pool.locate(
        slot := pool.borrow(array.shape, array.dtype)
    ):
        np.copyto(slot, array)
        return slot
    return array
