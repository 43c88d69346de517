"""What the watchers of folders share: they read a file only once its writer is done."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from pathlib import Path

from pydantic import Field

from dermaflow.imaging.files import find_files
from dermaflow.nodes.playlist import MOST_DEATHS, skipped
from dermaflow.protocols import Message, Origin, Record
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
    deaths: int = 0
    """Of this node, while reading it. The present process counts for as long as it reads."""


class Memory(Record):
    """So that a restart neither passes over a new file nor reads one twice. Files go by digest."""

    folder: str
    existing: bool
    done: frozenset[str]
    waiting: dict[str, tuple[int, int]]
    """`seen_ns` and `deaths`."""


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
        self._frames = 0
        there, now_ns = self._survey(), self.host.run.now_ns()
        self._exports = {path: Export(stamp, now_ns) for path, stamp in there.items()}
        memory, watched = self.recall(Memory), (_digest(self.config.path), self.config.existing)
        if memory and (memory.folder, memory.existing) == watched:  # Or a swap has changed them.
            for path, export in self._exports.items():
                export.done = _digest(path, export.stamp) in memory.done
                export.seen_ns, export.deaths = memory.waiting.get(_digest(path), (now_ns, 0))
            self._inherited = memory.done
            return
        self._inherited = frozenset()
        self.describe(earlier_files=len(there))
        for export in self._exports.values():
            export.done = not self.config.existing
        if there and not self.config.existing:
            self.log.warning(
                "passing over %d earlier files; `existing` would read them", len(there)
            )
        self._remember()

    def acquire(self) -> None:
        while True:
            changed = False
            for path, stamp in self._survey().items():
                export = self._exports.get(path)
                if export is None or export.stamp != stamp:
                    seen_ns = (
                        export.seen_ns if export and not export.done else self.host.run.now_ns()
                    )
                    # A folder that was out of reach at a restart comes back with its old files.
                    done = _digest(path, stamp) in self._inherited
                    self._exports[path], changed = Export(stamp, seen_ns, done), True
                elif not export.done:
                    self._consider(path, export)
            if changed:
                self._remember()
            self.sleep(POLL_S)

    def _remember(self) -> None:
        exports = self._exports.items()
        done = self._inherited | {_digest(path, each.stamp) for path, each in exports if each.done}
        waiting = {_digest(path): (e.seen_ns, e.deaths) for path, e in exports if not e.done}
        folder, existing = _digest(self.config.path), self.config.existing
        self.remember(Memory(folder=folder, existing=existing, done=done, waiting=waiting))

    def _survey(self) -> dict[Path, Stamp]:
        try:
            files = find_files([self.config.path.expanduser()])
        except OSError as error:
            self.set_trouble(f"cannot list the folder ({error.strerror}); trying again")
            return {}
        self.set_trouble(None)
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
        if export.deaths >= MOST_DEATHS:
            export.problem, export.done = skipped(self), True
        # A writer on another computer may have paused, or may hold a lock.
        elif export.problem is None or isinstance(export.problem, PermissionError):
            export.deaths += 1
            self._remember()
            try:
                self._play(path, export)
                export.problem = None
            except (ValueError, OSError) as error:
                export.problem = error
            export.deaths = 0
            self._remember()
        if export.problem and (export.done or quiet_s >= self.config.give_up_s):
            export.done = True
            self.fail(self._origin(path, export), export.problem)
            self._remember()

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


def _digest(path: Path, stamp: Stamp = ()) -> str:
    return blake2b(ascii((str(path), stamp)).encode(), digest_size=8).hexdigest()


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
