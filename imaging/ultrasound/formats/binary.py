"""Reading frames of a known size from a stream of bytes."""

import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Stream = IO[bytes] | io.BufferedIOBase


def read_exactly(stream: Stream, count: int, what: str) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise ValueError(f"the file is truncated: {what} has {len(data):,} of {count:,} bytes")
    return data


def read_array(stream: Stream, shape: tuple[int, ...], dtype: DTypeLike, what: str) -> NDArray[Any]:
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(read_exactly(stream, count, what), dtype).reshape(shape)


def check_length(actual: int, expected: int, contents: str) -> None:
    """Compares a file's length with what its header promises, before any frame is read."""
    if actual != expected:
        problem = "is truncated" if actual < expected else "does not match its header"
        raise ValueError(f"the file {problem}: {contents} need {expected:,} bytes, not {actual:,}")


def as_complex(in_phase: NDArray[Any], quadrature: NDArray[Any]) -> NDArray[np.complex64]:
    iq = in_phase.astype(np.complex64)
    iq.imag = quadrature
    return iq


def from_chunks(chunks: Iterator[bytes]) -> io.BufferedReader:
    """A file that holds `chunks` end to end, and asks for each only when it is needed."""
    return io.BufferedReader(_Chunks(chunks))


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
