"""A message packed as frames: a header, its JSON, then each array that has no slot."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, NonNegativeInt, TypeAdapter

from dermaflow.protocols import wire
from dermaflow.protocols.copying import copy_into
from dermaflow.protocols.messages import Message
from dermaflow.protocols.pool import Pool

INLINE_BYTES = 64 << 10
"""Smaller arrays are quicker through the socket than through a slot."""
MOST_HEADER_BYTES = 16 << 10

Mark = Literal["step", "end"]
Place = tuple[NonNegativeInt, NonNegativeInt]


class Handle(wire.Layout):
    place: Place | None = None
    """The slot and the offset in it, or None if the bytes follow as a frame."""

    @cached_property
    def form(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """The shape and dtype, as NumPy takes them."""
        return self.shape, np.dtype(self.dtype)


@dataclass(slots=True)
class Header:
    """What comes before a message's JSON, or stands alone as a mark."""

    __pydantic_config__ = ConfigDict(extra="forbid", defer_build=True)

    seq: Annotated[int, Field(ge=0, lt=2**63)]
    """Counts the output's messages from 1, across restarts. The end repeats the last number."""
    mark: Mark | None = None
    kind: str = ""
    life: int = 0
    arrays: tuple[Handle, ...] = ()
    ends_step: bool = False
    """Whether the message stands for the mark that would follow it, too."""

    @staticmethod
    def read(frame: bytes) -> "Header":
        """A stream's headers differ in little but their numbers, so the rest is checked once."""
        if len(frame) > MOST_HEADER_BYTES:
            raise ValueError(f"a header may have {MOST_HEADER_BYTES:,} bytes at most")
        head, _, rest = frame.partition(b",")
        digits = head.removeprefix(b'{"seq":')
        if digits.isdigit() and len(digits) < 19 and head == b'{"seq":%d' % (seq := int(digits)):
            return Header(seq, *_read_after_seq(rest))
        return HEADER.validate_json(frame)


HEADER = TypeAdapter(Header)


class Parcel(NamedTuple):
    seq: int
    data: bytes
    """The frames, as `bundle` joins them."""
    size: int = 0
    essential: bool = True
    mark: Mark | None = None
    held: Sequence[NDArray[Any]] = ()
    """Keeps the sender's hold on the slots for as long as the parcel is queued or in flight."""
    copied: int = 0
    """The bytes that were copied into slots for it."""


def bundle(frames: Sequence[bytes]) -> bytes:
    """The number of frames, their lengths, and then the frames. Bundles may follow one another."""
    return b"".join([_prefix(len(frames)).pack(len(frames), *map(len, frames)), *frames])


def unbundle(data: bytes) -> Iterator[list[bytes]]:
    at, end = 0, len(data)
    while at < end:
        prefix, frames = _prefix(data[at]), []
        if at + prefix.size > end:
            raise ValueError("a bundle of frames is cut short")
        lengths, at = prefix.unpack_from(data, at)[1:], at + prefix.size
        for length in lengths:
            frames.append(data[at : at + length])
            at += length
        if at > end:
            raise ValueError("a bundle of frames is cut short")
        yield frames


def pack_mark(mark: Mark, seq: int) -> Parcel:
    return Parcel(seq, bundle([b'{"seq":%d,"mark":"%b"}' % (seq, mark.encode())]), mark=mark)


def pack(message: Message, seq: int, pool: Pool, ends_step: bool = False) -> Parcel:
    """With each large array in a slot."""
    return _parcel(message, seq, pool.life, pool, ends_step)


def pack_inline(message: Message, seq: int, life: int = 0) -> Parcel:
    """With every array as a frame, for a reader that cannot or may not use shared memory."""
    return _parcel(message, seq, life, None, False)


def unpack(header: Header, frames: Sequence[bytes], pool: Pool, sender: int) -> Message | None:
    """The message, or None if its sender has died and its slots may have been reused."""
    opened = {}
    for number, handle in enumerate(header.arrays):
        if handle.place:
            # Before too, since a dead sender's slot may have been given back.
            if not pool.is_alive(sender, header.life):
                return None
            opened[number] = pool.open(*handle.place, *handle.form)
    if opened and not pool.is_alive(sender, header.life):
        return None
    return _message(header, frames, opened)


def unpack_inline(header: Header, frames: Sequence[bytes]) -> Message:
    return _message(header, frames, {})


def _parcel(message: Message, seq: int, life: int, pool: Pool | None, ends_step: bool) -> Parcel:
    text, arrays = wire.split(message)
    frames, layouts, held, size, copied = [b"", text], [], [], len(text), 0
    for given in arrays:
        array, place = _placed(given, pool) if pool else (given, None)
        layouts.append((array.dtype, array.shape, place))
        size += array.nbytes
        if place:
            held.append(array)
            copied += 0 if array is given else array.nbytes
        else:
            frames.append(array.tobytes())
    rest = _write_after_seq(type(message).__name__, life, ends_step, *layouts)
    frames[0] = b'{"seq":%d,%b' % (seq, rest)
    return Parcel(seq, bundle(frames), size, message.essential, None, held, copied)


def _message(header: Header, frames: Sequence[bytes], opened: dict[int, NDArray[Any]]) -> Message:
    if len(frames) != 1 + len(header.arrays) - len(opened):
        raise ValueError(f"{len(frames)} frames follow a header of {len(header.arrays)} arrays")
    inline, arrays = iter(frames), []
    text = next(inline)
    for number, handle in enumerate(header.arrays):
        arrays.append(opened[number] if number in opened else handle.view(next(inline)))
    return wire.combine(header.kind, text, arrays)


def _placed(array: NDArray[Any], pool: Pool) -> tuple[NDArray[Any], Place | None]:
    """`array` in a slot, copied there if need be; or as it is, if it is small or none is free."""
    if place := pool.locate(array):
        array.setflags(write=False)
    elif array.nbytes >= INLINE_BYTES:
        slot = pool.borrow(array.shape, array.dtype)
        if place := pool.locate(slot):
            copy_into(slot, array)
            return slot, place
    return array, place


@lru_cache(maxsize=256)
def _write_after_seq(
    kind: str,
    life: int,
    ends_step: bool,
    *layouts: tuple[np.dtype[Any], tuple[int, ...], Place | None],
) -> bytes:
    arrays = [Handle(dtype=dtype.str, shape=shape, place=place) for dtype, shape, place in layouts]
    header = Header(0, None, kind, life, tuple(arrays), ends_step)
    return HEADER.dump_json(header, exclude={"seq"}).removeprefix(b"{")


@lru_cache(maxsize=256)
def _read_after_seq(rest: bytes) -> tuple[Mark | None, str, int, tuple[Handle, ...], bool]:
    header = HEADER.validate_json(b'{"seq":0,' + rest)
    return header.mark, header.kind, header.life, header.arrays, header.ends_step


@cache
def _prefix(frames: int) -> struct.Struct:
    return struct.Struct(f"<B{frames}Q")
