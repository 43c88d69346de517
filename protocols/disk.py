"""What it takes for a file, and its name, to be there after a power cut."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

SYNC_EVERY_S = 1.0
SYNC_EVERY_BYTES = 32 << 20
"""Or the disk would stand idle while a flood of frames gathers in memory."""


def sync(path: Path) -> None:
    """Puts a file's bytes on the disk or, for a folder, the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """A private folder. Those above it may be just as new, so their names are synced too."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for above in folder.absolute().parents:
        with suppress(OSError):  # One that may not be read, or written, is not new.
            sync(above)


def publish(nascent: Path, path: Path) -> None:
    """Gives a file that has been synced its name, which must be free."""
    try:
        path.hardlink_to(nascent)
    except FileExistsError:
        raise
    except OSError:  # FAT has no links. There a kill can leave the name on an empty file.
        path.touch(0o600, exist_ok=False)
        nascent.replace(path)
    else:
        nascent.unlink()
    sync(path.parent)


def replace_whole(path: Path, content: bytes, *, durable: bool = True) -> None:
    """The file holds the old content or the new after a kill and, if `durable`, a power cut."""
    nascent = path.with_name(f".{path.name}")
    nascent.unlink(missing_ok=True)  # In a folder from elsewhere, it could be a link to any file.
    nascent.touch(0o600, exist_ok=False)
    try:
        nascent.write_bytes(content)
    except OSError:
        nascent.unlink()  # Or it would keep the last of a full disk.
        raise
    if durable:
        sync(nascent)
    nascent.replace(path)
    if durable:
        sync(path.parent)


def read_ahead(descriptor: int) -> None:
    """Has the system fetch more of the file at a time."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_SEQUENTIAL)


class Backing:
    """The disk behind a file that a library writes: room set aside ahead, and a sync each second.

    Syncing in a thread keeps what a power cut can take small, without making the writer wait.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR)
        self._reserved = 0
        self._failure: OSError | None = None
        self._closing = False
        self._due = threading.Event()
        self._syncer = threading.Thread(target=self._keep_syncing, name="syncer", daemon=True)
        self._syncer.start()

    def reserve(self, size: int) -> None:
        """Raises OSError now if a full disk, a quota or a limit would stop the file at `size`."""
        if size > self._reserved and sys.platform == "linux":
            before = os.fstat(self._descriptor).st_size
            try:
                os.posix_fallocate(self._descriptor, self._reserved, size - self._reserved)
            except OSError:
                os.ftruncate(self._descriptor, before)  # It may have taken all that was left.
                raise
            if size // SYNC_EVERY_BYTES > self._reserved // SYNC_EVERY_BYTES:
                self._due.set()
            self._reserved = size

    def trim(self, size: int) -> None:
        """Gives back the room beyond `size`."""
        self._reserved = min(size, os.fstat(self._descriptor).st_size)
        os.ftruncate(self._descriptor, self._reserved)

    def sync(self) -> None:
        os.fsync(self._descriptor)
        self.check()

    def check(self) -> None:
        """The system reports a failed sync only once, so the thread's must be passed on."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._due.set()
            self._syncer.join()
            os.close(self._descriptor)

    def _keep_syncing(self) -> None:
        try:
            while not self._closing:
                self._due.wait(SYNC_EVERY_S)
                self._due.clear()
                if not self._closing:
                    os.fsync(self._descriptor)
                    # Pages that are used again cost less than new ones, and evict nothing.
                    if sys.platform == "linux":
                        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError as error:
            self._failure = error
