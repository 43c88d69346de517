"""What a session's files hold. docs/sessions.md describes it for readers in other languages."""

import glob
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import AfterValidator, ConfigDict, Field

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Record

FORMAT = "dermaflow session"
FORMAT_VERSION = 2
EVENTS = -1
"""The stream number of rows that hold an `Event`."""

_FIELDS = [
    ("stream", "<i8"),
    ("time_ns", "<i8"),
    ("json_at", "<u8"),
    ("json_size", "<u8"),
    ("arrays_at", "<u8"),
    ("arrays_size", "<u8"),
    ("digest", "<u8"),
]
ROWS = {1: np.dtype(_FIELDS), 2: np.dtype([*_FIELDS, ("parity", "<u8")])}
"""A row of the index, by format version."""
ROW = ROWS[FORMAT_VERSION]
LEAST_CHUNK = 512

LATEST_NS = 2**63 - 1
MOST_PARTS = 99_999
MOST_ROWS = 20_000_000
"""Two days of both devices and their findings."""
MOST_JSON_BYTES = wire.MOST_TEXT_BYTES
MOST_ARRAY_BYTES = wire.MOST_ARRAY_BYTES
MOST_STREAMS = 1024
MOST_NODES = 256

Word = Annotated[str, Field(max_length=200, pattern=r"^\P{C}*$")]
NodeName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]


class SessionError(ValueError):
    """A file is no session, or a part of it is damaged."""


class DamageError(SessionError):
    """It is, or was, a session."""


class _Node(Record):
    model_config = ConfigDict(extra="allow")

    type: str
    inputs: dict[Word, list[Word]] = Field(default_factory=dict)


class _Graph(Record):
    nodes: Annotated[dict[NodeName, _Node], Field(max_length=MOST_NODES)]
    live_only: list[NodeName]
    removed: list[Word]


def _well_formed(graph: dict[str, Any]) -> dict[str, Any]:
    if graph:
        _Graph.model_validate(graph)
    return graph


class Manifest(Record):
    """The same in every part of a session."""

    id: Word
    program_version: Word = Field(default_factory=lambda: version("dermaflow"))
    streams: Annotated[dict[Word, Word], Field(max_length=MOST_STREAMS)]
    """Each stream's name and kind of message, in the order that numbers them."""
    graph: Annotated[dict[str, Any], AfterValidator(_well_formed)]
    """As `Graph.as_written` gives it, or empty."""


class Contents(Record):
    """The first line of a message's JSON. The message is the second."""

    kind: Word
    arrays: tuple[wire.Layout, ...]


def digest_of(text: bytes, data: Iterable[NDArray[np.uint8]] = ()) -> int:
    digest = xxhash.xxh3_64(text)
    for piece in data:
        digest.update(piece.data)
    return digest.intdigest()


def parity_of(rows: NDArray[np.void]) -> NDArray[np.uint64]:
    """The XOR of each row's other fields, inverted so that a row of zeros is not a valid one."""
    parity = np.full(len(rows), 2**64 - 1, np.uint64)
    for name, _ in _FIELDS:
        parity ^= rows[name].view(np.uint64)
    return parity


def part_path(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_name(f"{first.stem}.part{number}{first.suffix}")


def part_number(first: Path, name: str) -> int | None:
    """Which of the later parts a file of this name, beside the first, would be."""
    digits = name.removeprefix(f"{first.stem}.part").removesuffix(first.suffix)
    number = int(digits) if digits.isdecimal() else 0
    return number if 1 < number <= MOST_PARTS and part_path(first, number).name == name else None


def find_parts(first: Path) -> dict[int, Path]:
    """The parts on disk, by number, in order."""
    pattern = f"{glob.escape(first.stem)}.part*{glob.escape(first.suffix)}"
    parts = {n: path for path in first.parent.glob(pattern) if (n := part_number(first, path.name))}
    return ({1: first} if first.exists() else {}) | dict(sorted(parts.items()))
