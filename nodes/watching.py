"""What the watchers of folders share: they read a file only once its writer is done."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import Field

from dermaflow.imaging.files import find_files
from dermaflow.protocols import Message, Origin
from dermaflow.runtime import Feed, SettingError, Settings, Source

POLL_S = 0.25
UNFINISHED = {".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart"}

Stamp = tuple[tuple[int, int], ...]
"""The size and modification time of a file and of its companions."""


@dataclass
class Export:
    stamp: Stamp
    seen_ns: int
    """When it first appeared. That is its capture time, or it could land on the next lesion."""
    done: bool = False
    changed: float = field(default_factory=time.monotonic)
    problem: Exception | None = None


class WatchSettings(Settings):
    path: Path
    """The folder. Its subfolders are watched too."""
    fps: float = Field(10, gt=0, le=1000)
    """The pace at which frames are played."""
    settle_s: float = Field(2, gt=0)
    """How long a file must stay unchanged before it is read."""
    give_up_s: float = Field(20, ge=0)
    """How long an unreadable file may stay unchanged before it is reported."""
    existing: bool = False
    """Whether to read files that were there at the start. They may be another patient's."""


class Watcher(Source):
    """A source with one output. A subclass says which files it reads, and how."""

    config: WatchSettings

    def reads(self, path: Path) -> bool:
        raise NotImplementedError

    def read(self, path: Path, origin: Callable[[], Origin]) -> Iterator[Message]:
        raise NotImplementedError

    def parts(self, path: Path) -> Iterable[Path]:
        """The file, and any that are read along with it."""
        return [path]

    @classmethod
    def check(cls, config: WatchSettings, feeds: Mapping[str, list[Feed]]) -> None:
        if not config.path.expanduser().is_dir():
            raise SettingError("path", f"there is no folder {config.path}")

    def start(self) -> None:
        self._reachable = True
        self._frames = 0
        old, now_ns = self._survey(), self.host.run.now_ns()
        self.describe(earlier_files=len(old))
        self._exports = {path: Export(old[path], now_ns, not self.config.existing) for path in old}
        if old and not self.config.existing:
            self.log.warning("passing over %d earlier files; `existing` would read them", len(old))

    def acquire(self) -> None:
        while True:
            for path, stamp in self._survey().items():
                export = self._exports.get(path)
                if export is None or export.stamp != stamp:
                    seen_ns = (
                        export.seen_ns if export and not export.done else self.host.run.now_ns()
                    )
                    self._exports[path] = Export(stamp, seen_ns)
                elif not export.done:
                    self._consider(path, export)
            self.sleep(POLL_S)

    def _survey(self) -> dict[Path, Stamp]:
        try:
            files = find_files([self.config.path.expanduser()])
        except OSError as error:
            if self._reachable:
                self.log.warning("cannot list the folder (%s); trying again", error.strerror)
            self._reachable = False
            return {}
        self._reachable = True
        drawn = (self.host.run.out / "pictures").absolute()  # Reading these would never end.
        return {
            path: _stamp(self.parts(path))
            for path in files
            if path.suffix.lower() not in UNFINISHED and drawn not in path.absolute().parents
        }

    def _consider(self, path: Path, export: Export) -> None:
        quiet_s = time.monotonic() - export.changed
        if quiet_s < self.config.settle_s or any(map(_is_being_written, self.parts(path))):
            return
        if not self.reads(path):
            export.done = True
            return
        # A writer on another computer may have paused, or may hold a lock.
        if export.problem is None or isinstance(export.problem, PermissionError):
            try:
                self._play(path, export)
                return
            except (ValueError, OSError) as error:
                export.problem = error
        if export.done or quiet_s >= self.config.give_up_s:
            export.done = True
            self.fail(self._origin(path, export), export.problem)

    def _origin(self, path: Path, export: Export) -> Origin:
        self._frames += 1  # A nanosecond each keeps a file's frames in order.
        return self.origin(path).model_copy(update={"time_ns": export.seen_ns + self._frames})

    def _play(self, path: Path, export: Export) -> None:
        """Reads the file to its end before sending any of it."""
        for _ in self.read(path, partial(Origin, source="", seq=0, time_ns=0)):
            self.sleep(0)
        if _stamp(self.parts(path)) != export.stamp:
            return
        export.done = True
        [port] = self.outputs(self.config)
        ticks = self.pace(self.config.fps)
        next(ticks)
        for message in self.read(path, partial(self._origin, path, export)):
            self.host.send(port, message)
            next(ticks)


def _stamp(parts: Iterable[Path]) -> Stamp:
    stamps = []
    for part in parts:
        with suppress(OSError):
            status = part.stat()
            stamps.append((status.st_size, status.st_mtime_ns))
    return tuple(stamps)


def _is_being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing, if the file is ours."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that arrives meanwhile raises a signal, which must be a harmless one.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
