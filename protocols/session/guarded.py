"""Opens one part's HDF5 file, which may be damaged or may come from anyone."""

import ctypes
import io
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import ValidationError

from dermaflow.protocols.disk import read_ahead
from dermaflow.protocols.session.chunks import ArrayHeap
from dermaflow.protocols.session.layout import (
    FORMAT,
    FORMAT_VERSION,
    LEAST_CHUNK,
    MOST_JSON_BYTES,
    MOST_PARTS,
    MOST_ROWS,
    ROWS,
    DamageError,
    Manifest,
    SessionError,
    digest_of,
)

HDF5_ERRORS = (OSError, KeyError, RuntimeError, TypeError, OverflowError, ValueError)
"""What h5py makes of the library's complaints."""
READ_ATTEMPTS = 24
"""An SWMR reader takes a bad checksum for a write in progress, and waits twice as long each time,
from a nanosecond. This is 17 ms in all. HDF5's own 100 attempts would never end."""


@dataclass(frozen=True)
class Heading:
    version: int
    number: int
    manifest: Manifest


def read_heading(path: Path) -> Heading:
    """Raises `SessionError` unless the file is a part of a session, and safe as a `PartFile`."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        raise SessionError(f"{path} is not a dermaflow session: it is not an HDF5 file")
    with suppress(DamageError):  # A recorder may have been writing that very block.
        return _read_heading(path)
    return _read_heading(path)


def is_session(path: Path) -> bool:
    """A damaged one counts, as long as it still says what it is."""
    with suppress(*HDF5_ERRORS):
        if path.is_file():
            with _vetted(path) as file:
                return bool(_attribute(file.attrs, "format", str) == FORMAT)
    return False


class PartFile:
    """The datasets of a file that has passed `read_heading`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _blaming(path), ExitStack() as stack:
            self._file = stack.enter_context(_open_for_swmr(path))
            read_ahead(descriptor := self._file.id.get_vfd_handle())
            # The index first: whatever it points to was written before it.
            self._index, self.json, arrays = (
                h5py.Dataset(h5py.h5d.open(self._file.id, name), readonly=True)
                for name in (b"index", b"json", b"arrays")
            )
            self.arrays = ArrayHeap(arrays, descriptor)
            stack.pop_all()

    def close(self) -> None:
        self._file.close()

    def rows(self, most: int) -> NDArray[np.void]:
        """The index, with zeros for any rows that cannot be read."""
        count = self._index.shape[0]
        if count > most:
            raise SessionError(f"{self._path}: a session holds {MOST_ROWS:,} rows at most")
        if (count - LEAST_CHUNK) * ROWS[1].itemsize > self._path.stat().st_size:
            raise DamageError(f"{self._path} is damaged: its index is longer than the file")
        rows = np.zeros(count, self._index.dtype)
        try:
            self._index.id.read(h5py.h5s.ALL, h5py.h5s.ALL, rows)
        except HDF5_ERRORS:
            with suppress(*HDF5_ERRORS):
                for at in range(0, count, LEAST_CHUNK):
                    rows[at : at + LEAST_CHUNK] = self._index[at : at + LEAST_CHUNK]
        return rows


def _read_heading(path: Path) -> Heading:
    with _blaming(path), _vetted(path) as file:
        attributes = file.attrs
        if _attribute(attributes, "format", str) != FORMAT:
            raise SessionError(f"{path} is an HDF5 file, but not a dermaflow session")
        version, number = (_attribute(attributes, name, int) or 0 for name in ("version", "part"))
        if version > FORMAT_VERSION:
            raise SessionError(f"{path} has format version {version}: upgrade dermaflow")
        if version not in ROWS or not 1 <= number <= MOST_PARTS:
            raise ValueError("its version or number is not as dermaflow writes it")
        text = _attribute(attributes, "manifest", str) or ""
        digest = _attribute(attributes, "manifest_digest", int)
        if version > 1 and digest != digest_of(text.encode()):
            raise ValueError("its manifest does not match its digest")
        for name in "index", "json", "arrays":
            if not _is_plain(file, name, ROWS[version] if name == "index" else np.uint8):
                raise ValueError(f"/{name} is not as dermaflow writes it")
        return Heading(version, number, _parse_manifest(text))


@lru_cache(maxsize=1)
def _parse_manifest(text: str) -> Manifest:
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise ValueError("its manifest is not as dermaflow writes it") from error


def _attribute(attributes: h5py.AttributeManager, name: str, kind: type[int] | type[str]) -> Any:
    """Its value, if it is a single one of that kind. Nothing else is read."""
    if name not in attributes or (found := attributes.get_id(name)).shape != ():
        return None
    if kind is int:
        return int(attributes[name]) if found.dtype.kind in "iu" else None
    is_text = found.dtype.kind == "O" and h5py.check_string_dtype(found.dtype)
    return attributes[name] if is_text else None


def _is_plain(file: h5py.File, name: str, dtype: DTypeLike) -> bool:
    """False for HDF5's ways of reaching into other files, and of loading a plug-in."""
    if file.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
        return False
    found = h5py.h5d.open(file.id, name.encode())
    made = found.get_create_plist()
    # Its shape comes last: to tell that, a virtual dataset opens its sources.
    return bool(
        (layout := made.get_layout()) != h5py.h5d.VIRTUAL
        and not (made.get_external_count() or made.get_nfilters())
        and (layout != h5py.h5d.CHUNKED or made.get_chunk()[0] >= LEAST_CHUNK)
        and (found.dtype, found.rank) == (dtype, 1)
    )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except SessionError:
        raise
    except (PermissionError, BlockingIOError, FileNotFoundError) as error:
        raise SessionError(f"{path}: {os.strerror(error.errno or 0)}") from error
    except HDF5_ERRORS as error:
        raise DamageError(f"{path} is damaged: {error}") from error


@contextmanager
def _vetted(path: Path) -> Iterator[h5py.File]:
    with _HeapWatch(path) as raw, h5py.File(raw, "r") as file:
        if file.id.get_create_plist().get_sizes() != (8, 8):
            raise ValueError("its addresses are not of 64 bits")
        yield file


class _HeapWatch(io.FileIO):
    """Walks each heap of strings before HDF5 does, which one wrong size there sends into a loop."""

    def readinto(self, buffer: Any, /) -> int:
        at = self.tell()
        head = os.pread(self.fileno(), 16, at)
        if head.startswith(b"GCOL"):
            size = min(int.from_bytes(head[8:], "little"), MOST_JSON_BYTES)
            heap, end = os.pread(self.fileno(), size, at), 16
            while end + 16 <= len(heap):
                number, length = struct.unpack_from("<H6xQ", heap, end)
                end += 16 + -(-length // 8) * 8 if number else length or MOST_JSON_BYTES
            if not end <= len(heap) == size < MOST_JSON_BYTES:
                raise ValueError("its attributes cannot be read")
        return super().readinto(buffer) or 0


def _open_for_swmr(path: Path) -> h5py.File:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_cache(0, 0, 0, 0)
    with h5py._objects.phil:
        _library().H5Pset_metadata_read_attempts(ctypes.c_int64(access.id), READ_ATTEMPTS)
    flags = h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ
    return h5py.File(h5py.h5f.open(os.fsencode(path), flags, access))


@cache
def _library() -> ctypes.CDLL:
    """The HDF5 that h5py has loaded, for a setting that h5py does not offer."""
    return ctypes.CDLL(h5py.h5p.__file__)
