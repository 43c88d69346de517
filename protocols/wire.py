"""A message as JSON with its arrays beside it: the form it has on links and in sessions."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from dermaflow.protocols.messages import Message, Record


class Layout(Record):
    """How to read an array's bytes, which are in C order."""

    dtype: Annotated[str, Field(pattern=r"^[<|](b1|[iu][1248]|f[248]|c8|c16)$")]
    """In NumPy's notation. Little-endian numbers only: an object array would be a pointer."""
    shape: Annotated[tuple[NonNegativeInt, ...], Field(max_length=8)]

    @classmethod
    def of(cls, array: NDArray[Any], **fields: Any) -> Self:
        return cls(dtype=array.dtype.str, shape=array.shape, **fields)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, data: bytes | memoryview) -> NDArray[Any]:
        return np.frombuffer(data, self.dtype).reshape(self.shape)


def split(message: Message) -> tuple[bytes, list[NDArray[Any]]]:
    """The message's JSON, in which each array field is a position in the returned list."""
    arrays: list[NDArray[Any]] = []
    return message.model_dump_json(context=arrays).encode(), arrays


def combine(kind: str, text: bytes, arrays: Sequence[NDArray[Any]]) -> Message:
    """Undoes `split`, validating everything."""
    if kind not in Message.kinds:
        raise ValueError(f"unknown kind of message {kind!r}")
    return Message.kinds[kind].model_validate_json(text, context=arrays)
