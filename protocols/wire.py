"""A message as JSON with its arrays beside it: the form it has on links and in sessions."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from dermaflow.protocols.messages import Message, Record

MOST_ARRAYS = 64
MOST_ARRAY_BYTES = 1 << 30
"""For a message's arrays together. The largest picture that is read takes a third of it."""
MOST_TEXT_BYTES = 32 << 20
MOST_VALUES = 200_000
"""In a message's JSON, going by its commas. Each may cost a report of what is wrong with it."""
MOST_FAULTS_TOLD = 20


class Layout(Record):
    """How to read an array's bytes, which are in C order."""

    dtype: Annotated[str, Field(pattern=r"^[<|](b1|[iu][1248]|f[248]|c8|c16)$")]
    """In NumPy's notation. Little-endian numbers only: an object array would be a pointer."""
    shape: Annotated[
        tuple[Annotated[int, Field(ge=0, le=MOST_ARRAY_BYTES)], ...], Field(max_length=8)
    ]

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
    text = message.__pydantic_serializer__.to_json(message, context=arrays)
    _check_limits(text, arrays)
    return text, arrays


def combine(kind: str, text: bytes, arrays: Sequence[NDArray[Any]]) -> Message:
    """Undoes `split`, validating everything."""
    if not (model := Message.kinds.get(kind)):
        raise ValueError(f"unknown kind of message {kind!r:.100}")
    _check_limits(text, arrays)
    try:
        message: Message = model.__pydantic_validator__.validate_json(text, context=arrays)
    except ValidationError as error:
        if (faults := error.error_count()) <= MOST_FAULTS_TOLD:
            raise
    else:
        return message
    raise ValueError(f"not a {kind}: it has {faults:,} faults")


def _check_limits(text: bytes, arrays: Sequence[NDArray[Any]]) -> None:
    if len(text) > MOST_VALUES and (len(text) > MOST_TEXT_BYTES or text.count(b",") > MOST_VALUES):
        limits = f"{MOST_TEXT_BYTES >> 20} MiB and {MOST_VALUES:,} values"
        raise ValueError(f"a message's JSON may have {limits} at most: put bulk in arrays")
    if len(arrays) > MOST_ARRAYS:
        raise ValueError(f"a message may have {MOST_ARRAYS} arrays at most, not {len(arrays)}")
    size = 0
    for array in arrays:
        size += array.nbytes
    if size > MOST_ARRAY_BYTES:
        raise ValueError(f"a message's arrays may have {MOST_ARRAY_BYTES >> 20} MiB at most")
