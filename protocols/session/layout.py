"""What a session's files hold. docs/sessions.md describes it for readers in other languages."""

import glob
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from dermaflow.protocols.messages import Record
from dermaflow.protocols.wire import Layout

FORMAT = "dermaflow session"
FORMAT_VERSION = 1
EVENTS = -1
"""The stream number of rows that hold an `Event`."""

ROW = np.dtype(
    [
        ("stream", "<i8"),
        ("time_ns", "<i8"),
        ("json_at", "<u8"),
        ("json_size", "<u8"),
        ("arrays_at", "<u8"),
        ("arrays_size", "<u8"),
        ("digest", "<u8"),
    ]
)


class SessionError(ValueError):
    """A file is no session, or a part of it is damaged."""


class Manifest(Record):
    """The same in every part of a session."""

    id: str
    program_version: str = Field(default_factory=lambda: version("dermaflow"))
    streams: dict[str, str]
    """Each stream's name and kind of message, in the order that numbers them."""
    graph: dict[str, Any]


class Contents(Record):
    """The first line of a message's JSON. The message is the second."""

    kind: str
    arrays: tuple[Layout, ...]


def part_path(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_name(f"{first.stem}.part{number}{first.suffix}")


def find_parts(first: Path) -> dict[int, Path]:
    """The parts on disk, by number, in order."""
    pattern = f"{glob.escape(first.stem)}.part*{glob.escape(first.suffix)}"
    numbers = (
        path.name.removeprefix(f"{first.stem}.part").removesuffix(first.suffix)
        for path in first.parent.glob(pattern)
    )
    later = sorted(int(number) for number in numbers if number.isdecimal())
    return {n: path for n in [1, *later] if (path := part_path(first, n)).exists()}
