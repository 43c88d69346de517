"""A message packed as frames: a header, its JSON, then each array that has no slot."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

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
Place = tuple[NonNegativeInt, NonNegativeInt]


class Handle(wire.Layout):
    place: Place | None = None
    """The slot and the offset in it, or None if the bytes follow as a frame."""


class Header(Record):
    seq: Annotated[int, Field(ge=0, lt=2**63)]
    """Counts the output's messages from 1, across restarts. The end repeats the last number."""
    mark: Mark | None = None
    kind: str = ""
    life: int = 0
    arrays: tuple[Handle, ...] = ()

    @classmethod
    @lru_cache(maxsize=2)  # Under `replay` every other header is the same mark.
    def read(cls, frame: bytes) -> Self:
        if len(frame) > MOST_HEADER_BYTES:
            raise ValueError(f"a header may have {MOST_HEADER_BYTES:,} bytes at most")
        return cls.model_validate_json(frame)


class Parcel(NamedTuple):
    seq: int
    data: bytes
    """The frames, as `bundle` joins them."""
    size: int = 0
    essential: bool = True
    mark: Mark | None = None
    held: Sequence[NDArray[Any]] = ()
    """Keeps the sender's hold on the slots for as long as the parcel is queued or in flight."""


def bundle(frames: Sequence[bytes]) -> bytes:
    """The number of frames, their lengths, and then the frames. Bundles may follow one another."""
    return b"".join([struct.pack(f"<B{len(frames)}Q", len(frames), *map(len, frames)), *frames])


def unbundle(data: bytes) -> Iterator[list[bytes]]:
    at = 0
    while at < len(data):
        count, at = data[at], at + 1 + 8 * data[at]
        if at > len(data):
            raise ValueError("a bundle of frames is cut short")
        lengths = struct.unpack_from(f"<{count}Q", data, at - 8 * count)
        frames = [data[at : (at := at + length)] for length in lengths]
        if at > len(data):
            raise ValueError("a bundle of frames is cut short")
        yield frames


def pack_mark(mark: Mark, seq: int) -> Parcel:
    header = Header(seq=seq, mark=mark).model_dump_json().encode()
    return Parcel(seq, bundle([header]), mark=mark)


def pack(message: Message, seq: int, pool: Pool) -> Parcel:
    """With each large array in a slot."""
    text, arrays = wire.split(message)
    return _parcel(message, seq, pool.life, text, [_placed(array, pool) for array in arrays])


def pack_inline(message: Message, seq: int, life: int = 0) -> Parcel:
    """With every array as a frame, for a reader that cannot or may not use shared memory."""
    text, arrays = wire.split(message)
    return _parcel(message, seq, life, text, [(array, None) for array in arrays])


def unpack(header: Header, frames: Sequence[bytes], pool: Pool, sender: int) -> Message | None:
    """The message, or None if its sender has died and its slots may have been reused."""
    # Before too, since a dead sender's slot may have been given back.
    if not pool.is_alive(sender, header.life) and any(handle.place for handle in header.arrays):
        return None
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
    arrays: list[tuple[NDArray[Any], Place | None]],
) -> Parcel:
    layouts, inline, held, size = [], [], [], len(text)
    for array, place in arrays:
        layouts.append((array.dtype, array.shape, place))
        size += array.nbytes
        if place:
            held.append(array)
        else:
            inline.append(array.tobytes())
    header = b'{"seq":%d,%b' % (seq, _header_after_seq(type(message).__name__, life, *layouts))
    return Parcel(seq, bundle([header, text, *inline]), size, message.essential, None, held)


@lru_cache(maxsize=256)
def _header_after_seq(
    kind: str, life: int, *layouts: tuple[np.dtype[Any], tuple[int, ...], Place | None]
) -> bytes:
    """A stream's headers differ in little but their numbers, so the rest is written once."""
    arrays = [Handle(dtype=dtype.str, shape=shape, place=place) for dtype, shape, place in layouts]
    header = Header(seq=0, kind=kind, life=life, arrays=tuple(arrays))
    return header.model_dump_json(exclude={"seq"}).encode().removeprefix(b"{")


def _message(header: Header, frames: Sequence[bytes], opened: dict[int, NDArray[Any]]) -> Message:
    if len(frames) != 1 + len(header.arrays) - len(opened):
        raise ValueError(f"{len(frames)} frames follow a header of {len(header.arrays)} arrays")
    inline = iter(frames[1:])
    arrays = [
        opened[number] if number in opened else handle.view(next(inline))
        for number, handle in enumerate(header.arrays)
    ]
    return wire.combine(header.kind, frames[0], arrays)


def _placed(array: NDArray[Any], pool: Pool) -> tuple[NDArray[Any], Place | None]:
    """`array` in a slot, copied there if need be; or as it is, if it is small or none is free."""
    if place := pool.locate(array):
        array.setflags(write=False)
    elif array.nbytes >= INLINE_BYTES:
        slot = pool.borrow(array.shape, array.dtype)
        if place := pool.locate(slot):
            np.copyto(slot, array)
            return slot, place
    return array, place
