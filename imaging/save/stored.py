"""Fitted coefficients as versioned JSON files."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from dermaflow.imaging.bounded import read_text
from dermaflow.imaging.save.srgb import Floats

SHIPPED = Path(__file__).with_name("coefficients")
MAX_BYTES = 5_000_000
MAX_COEFFICIENT = 1e12


def _as_array(values: Any) -> Floats:
    try:
        array = np.array(values, np.float64)
    except (TypeError, OverflowError) as error:
        raise ValueError("is not an array of numbers") from error
    if not (np.abs(array) < MAX_COEFFICIENT).all():
        raise ValueError("holds a value that is not finite, or absurdly large")
    # Rounded here and not on saving, so that a fit behaves the same before and after it is saved.
    array = np.array([float(f"{value:.7g}") for value in array.flat]).reshape(array.shape)
    array.flags.writeable = False
    return array


Array = Annotated[Floats, PlainValidator(_as_array), PlainSerializer(np.ndarray.tolist)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def _require_shapes(self, **shapes: tuple[int, ...]) -> Self:
        for name, shape in shapes.items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(f"{name} has the shape {found}, not {shape}")
        return self


class Stored(Part):
    """The whole of one file."""

    noun: ClassVar[str]

    version: Literal[1] = 1
    notes: dict[str, Any] = {}
    """Where the coefficients came from and how well they fit. No result depends on these."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        path = Path(path)
        try:
            return cls.model_validate_json(read_text(path, MAX_BYTES, f"is it a {cls.noun}?"))
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda problem: problem["loc"] != ("version",))
            where = "".join(f"{part}: " for part in problems[0]["loc"])
            raise ValueError(
                f"{path} is not a {cls.noun} that this version can read: "
                f"{where}{problems[0]['msg']}"
            ) from None

    @classmethod
    @cache
    def shipped(cls, name: str) -> Self:
        return cls.load(SHIPPED / f"{name}.json")

    def to_json(self) -> str:
        return self.model_dump_json() + "\n"


def digest(*parts: Stored) -> str:
    """A short hash of coefficients, which is the same on every machine."""
    # Python fixes how it prints a float; a JSON library may change that between releases.
    text = repr([part.model_dump(exclude={"notes"}) for part in parts])
    return hashlib.sha256(text.encode()).hexdigest()[:12]
