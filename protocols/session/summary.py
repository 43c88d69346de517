"""What a closed part says of itself after HDF5's last byte, where it is read in microseconds."""

import json
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dermaflow.protocols.messages import Record
from dermaflow.protocols.session.layout import (
    EVENTS,
    LATEST_NS,
    MOST_ROWS,
    MOST_STREAMS,
    Manifest,
    digest_of,
)

FOOTER = struct.Struct("<QQ")
"""The size and digest of the JSON before it."""
MOST_BYTES = 8 << 10

Time = Annotated[int, Field(ge=0, le=LATEST_NS)]


class Summary(Record):
    """Enough to know which part to open. It is checked against the rows of any that is opened."""

    session: int
    """See `identity_of`."""
    part: int
    rows: Annotated[int, Field(ge=0, le=MOST_ROWS)]
    streams: frozenset[Annotated[int, Field(ge=0, lt=MOST_STREAMS)]]
    """Those that have a message here."""
    first_ns: Time
    last_ns: Time

    @classmethod
    def of(
        cls, manifest: Manifest, part: int, streams: NDArray[np.integer], times: NDArray[np.int64]
    ) -> Self:
        """From each row's stream and time. Only messages, whose streams are from 0, are spanned."""
        is_message = streams > EVENTS
        return cls(
            session=identity_of(manifest),
            part=part,
            rows=len(streams),
            streams=frozenset(np.flatnonzero(np.bincount(streams[is_message])).tolist()),
            first_ns=int(times.min(where=is_message, initial=LATEST_NS)),
            last_ns=int(times.max(where=is_message, initial=0)),
        )

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None unless the file ends in a whole one."""
        with suppress(OSError, ValueError, struct.error):
            if path.is_file():
                with path.open("rb", buffering=0) as file:
                    file.seek(-MOST_BYTES, os.SEEK_END)
                    tail = file.read(MOST_BYTES)
                size, digest = FOOTER.unpack(tail[-FOOTER.size :])
                if digest_of(text := tail[: -FOOTER.size][-size:]) == digest:
                    return cls.model_validate_json(text)
        return None

    def as_stored(self) -> bytes:
        text = self.model_dump_json().encode()
        return text + FOOTER.pack(len(text), digest_of(text))

    def covers(self, other: "Summary") -> bool:
        """Whether `other` could be of the same part, with some of its rows lost."""
        return (
            (self.session, self.part, self.rows) == (other.session, other.part, other.rows)
            and self.streams >= other.streams
            and self.first_ns <= other.first_ns
            and self.last_ns >= other.last_ns
        )


def identity_of(manifest: Manifest) -> int:
    """A digest of what all parts of a session must agree on."""
    return digest_of(json.dumps([manifest.id, manifest.streams]).encode())
