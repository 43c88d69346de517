"""Array fields for messages: each declares its dtype and axes, and travels beside the JSON."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.fields import FieldInfo
from pydantic_core import core_schema


@dataclass(frozen=True)
class Axes:
    """Marks an array field. An axis is a name, or channel letters in capitals such as "RGB".

    In JSON the field is the array's position in the list that travels beside it. That list is
    the pydantic context, both when writing and when reading.
    """

    names: tuple[str, ...]
    dtypes: tuple[str, ...]

    def check(self, array: object) -> NDArray[Any]:
        if not isinstance(array, np.ndarray):
            raise ValueError(f"expected an array, got {type(array).__name__}")
        if not _fits(self.names, self.dtypes, array.shape, array.dtype):
            raise ValueError(f"expected {self}, got {array.dtype} of shape {array.shape}")
        return array

    def __str__(self) -> str:
        return f"{' or '.join(self.dtypes)} [{', '.join(self.names)}]"

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            self._read,
            serialization=core_schema.plain_serializer_function_ser_schema(
                self._write, info_arg=True, when_used="json"
            ),
        )

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return {"type": "integer", "description": f"Position of an array: {self}"}

    def _read(self, value: object, info: core_schema.ValidationInfo) -> NDArray[Any]:
        if isinstance(value, int) and info.context and 0 <= value < len(info.context):
            value = info.context[value]
        return self.check(value)

    @staticmethod
    def _write(array: NDArray[Any], info: core_schema.SerializationInfo) -> int:
        beside: list[NDArray[Any]] | None = info.context
        if beside is None:
            raise ValueError("arrays have no JSON form: use dermaflow.protocols.wire.split")
        beside.append(array)
        return len(beside) - 1


@lru_cache(maxsize=256)
def _fits(
    names: tuple[str, ...], dtypes: tuple[str, ...], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> bool:
    sizes = zip(names, shape, strict=False)
    channels_fit = all(size == len(name) for name, size in sizes if name.isupper())
    return len(shape) == len(names) and channels_fit and dtype in dtypes


@cache
def array_fields(model: type[BaseModel]) -> frozenset[str]:
    """The names of the fields that hold an array, or may."""

    def marks(field: FieldInfo) -> list[object]:
        options = get_args(field.annotation)
        return [*field.metadata, *(mark for option in options for mark in get_args(option))]

    return frozenset(
        name
        for name, field in model.model_fields.items()
        if any(isinstance(mark, Axes) for mark in marks(field))
    )


RgbImage = Annotated[NDArray[np.uint8], Axes(("y", "x", "RGB"), ("uint8",))]
"""Upright 8-bit sRGB."""

GreyImage = Annotated[NDArray[np.uint8], Axes(("y", "x"), ("uint8",))]

Bytes = Annotated[NDArray[np.uint8], Axes(("byte",), ("uint8",))]
