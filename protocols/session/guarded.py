"""Opens one part's HDF5 file, which may be damaged or may come from anyone."""

import ctypes
import os
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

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

HDF5_ERRORS = (OSError, KeyError, RuntimeError, TypeError, OverflowError, UnicodeError)
"""What h5py makes of the library's complaints."""
READ_ATTEMPTS = 24
"""An SWMR reader takes a bad checksum for a write in progress, and waits twice as long each time,
from a nanosecond. This is 17 ms in all. HDF5's own 100 attempts would never end."""


class PartFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path.is_file() and h5py.is_hdf5(path)):
            raise SessionError(f"{path} is not a dermaflow session: it is not an HDF5 file")
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(_open(path))
                self._read_attributes()
                # The index first: whatever it points to was written before it.
                self._index = self._dataset("index", ROWS[self.version])
                self.json = self._dataset("json", np.dtype(np.uint8))
                self.arrays = self._dataset("arrays", np.dtype(np.uint8))
            except SessionError:
                raise
            except (PermissionError, BlockingIOError) as error:
                raise SessionError(f"{path}: {os.strerror(error.errno or 0)}") from error
            except (*HDF5_ERRORS, ValueError) as error:
                raise self._damaged(str(error)) from error
            stack.pop_all()

    def close(self) -> None:
        self._file.close()

    def manifest(self) -> Manifest:
        try:
            return _parse_manifest(self._manifest)
        except ValidationError as error:
            raise self._damaged("its manifest is not as dermaflow writes it") from error

    def rows(self, most: int) -> NDArray[np.void]:
        """The index, with zeros for any rows that cannot be read."""
        count = self._index.shape[0]
        if count > most:
            raise SessionError(f"{self.path}: a session holds {MOST_ROWS:,} rows at most")
        if (count - LEAST_CHUNK) * ROWS[1].itemsize > self.path.stat().st_size:
            raise self._damaged("its index is longer than the file")
        rows = np.zeros(count, self._index.dtype)
        try:
            if count:
                self._index.id.read(h5py.h5s.ALL, h5py.h5s.ALL, rows)
        except HDF5_ERRORS:
            with suppress(*HDF5_ERRORS):
                for at in range(0, count, LEAST_CHUNK):
                    rows[at : at + LEAST_CHUNK] = self._index[at : at + LEAST_CHUNK]
        return rows

    def _read_attributes(self) -> None:
        if _attribute(self._file, "format", str) != FORMAT:
            raise SessionError(f"{self.path} is an HDF5 file, but not a dermaflow session")
        self.version: int = _attribute(self._file, "version", int) or 0
        if self.version > FORMAT_VERSION:
            raise SessionError(f"{self.path} has format version {self.version}: upgrade dermaflow")
        self.number: int = _attribute(self._file, "part", int) or 0
        self._manifest: str = _attribute(self._file, "manifest", str) or ""
        if self.version not in ROWS or not 1 <= self.number <= MOST_PARTS:
            raise self._damaged("its version or number is not as dermaflow writes it")
        stated = _attribute(self._file, "manifest_digest", int)
        if self.version > 1 and stated != digest_of(self._manifest.encode()):
            raise self._damaged("its manifest does not match its digest")

    def _dataset(self, name: str, dtype: np.dtype[np.generic]) -> h5py.Dataset:
        """Refuses HDF5's ways of reaching into other files, and of loading a plug-in."""
        if isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            found = h5py.h5d.open(self._file.id, name.encode())
            made = found.get_create_plist()
            # Its shape comes last: to tell that, a virtual dataset opens its sources.
            layout = made.get_layout()
            if (
                layout != h5py.h5d.VIRTUAL
                and not (made.get_external_count() or made.get_nfilters())
                and (layout != h5py.h5d.CHUNKED or made.get_chunk()[0] >= LEAST_CHUNK)
                and (found.dtype, found.rank) == (dtype, 1)
            ):
                return h5py.Dataset(found, readonly=True)
        raise self._damaged(f"/{name} is not as dermaflow writes it")

    def _damaged(self, how: str) -> DamageError:
        return DamageError(f"{self.path} is damaged: {how}")


def is_session(path: Path) -> bool:
    """A damaged one counts, as long as it still says what it is."""
    with suppress(*HDF5_ERRORS, ValueError):
        if path.is_file():
            with _open(path) as file:
                return bool(_attribute(file, "format", str) == FORMAT)
    return False


def _open(path: Path) -> h5py.File:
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


def _attribute(file: h5py.File, name: str, kind: type[int] | type[str]) -> Any:
    """Its value, if it is a single one of that kind. Nothing else is read."""
    if name not in file.attrs:
        return None
    found = file.attrs.get_id(name)
    if found.shape != ():
        return None
    if kind is int:
        return int(file.attrs[name]) if found.dtype.kind in "iu" else None
    is_text = found.dtype.kind == "O" and h5py.check_string_dtype(found.dtype)
    return text if is_text and len(text := file.attrs[name]) <= MOST_JSON_BYTES else None


_parse_manifest = lru_cache(maxsize=1)(Manifest.model_validate_json)
