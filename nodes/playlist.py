"""A source's place in the files that it plays, kept so that a restart goes on from there."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import TypeVar

from dermaflow.protocols import Record
from dermaflow.runtime import Source

MOST_DEATHS = 2
"""With one frame in hand. The first may have been no fault of the file's."""

T = TypeVar("T")


class Bookmark(Record):
    files: str
    """A digest of their names, since a swap may bring others."""
    file: int = 0
    frame: int = 0
    deaths: int = 0
    """Counts the present process too, for as long as it is reading."""


def skipped(source: Source) -> ValueError:
    return ValueError(f"skipped: {source.host.name} stopped while reading it")


class Playlist:
    def __init__(self, source: Source, files: Sequence[Path]) -> None:
        self._source = source
        self._files = files
        self._start = Bookmark(files=sha256(b"\0".join(map(bytes, files))).hexdigest())
        left = source.recall(Bookmark)
        self._at = left if left and left.files == self._start.files else self._start
        self.failed = False
        """Whether the last file stopped being readable."""

    @property
    def resumed(self) -> bool:
        """Whether the next pass is the rest of a predecessor's."""
        return self._at != self._start

    def files(self) -> Iterator[Path]:
        """One pass, or the rest of the one that a predecessor was on. `read` each in turn."""
        yield from self._files[self._at.file :]
        self._at = self._start

    def read(self, file: Path, frames: Iterator[T]) -> Iterator[T]:
        """Those of a file's frames that are still to be played. It reports what is unreadable."""
        self.failed = False
        try:
            if self._at.deaths >= MOST_DEATHS:
                raise skipped(self._source)
            for number in count():
                self._mark(deaths=self._at.deaths + 1)
                if (frame := next(frames, None)) is None:
                    break
                self._mark(deaths=self._at.deaths - 1)
                if number < self._at.frame:
                    self._source.sleep(0)
                else:
                    yield frame
                    self._at = self._at.model_copy(update={"frame": number + 1, "deaths": 0})
        except (OSError, ValueError) as error:
            self.failed = True
            self._source.fail(self._source.origin(file), error)
        self._mark(file=self._at.file + 1, frame=0, deaths=0)

    def _mark(self, **changes: int) -> None:
        self._at = self._at.model_copy(update=changes)
        self._source.remember(self._at)
