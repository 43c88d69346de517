"""MATLAB files before version 7.3, which are not HDF5."""

import os
import resource
import struct
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
import psutil
from numpy.typing import NDArray
from scipy.io import loadmat

from dermaflow.imaging.bounded import check_unpacked, inflate
from dermaflow.imaging.npz import MAX_BYTES, read_npz

HEADER_BYTES, COMPRESSED = 128, 15


def read_variables(path: Path) -> dict[str, NDArray[Any]]:
    """Every array and number, with a struct's fields as `struct/field`.

    One wrong byte can crash SciPy's reader, so it runs in a child process.
    """
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES / 1e6:g} MB: save it with -v7.3")
    check_unpacked(_unpacked(path), MAX_BYTES)
    with tempfile.TemporaryFile() as converted:
        # Python warns of forking beside threads, but the child takes no lock that they use.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            _convert(path, converted)
        if os.waitpid(child, 0)[1]:
            raise ValueError("not a MATLAB file, or a damaged or truncated one")
        return read_npz(converted)


def _convert(path: Path, converted: IO[bytes]) -> NoReturn:
    try:
        warnings.simplefilter("ignore")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # A lower cap is in force, or this is macOS.
            most = psutil.Process().memory_info().vms + 3 * MAX_BYTES
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
        contents = loadmat(path, simplify_cells=True)
        structs = {name: value for name, value in contents.items() if isinstance(value, dict)}
        contents |= {f"{s}/{name}": v for s in structs for name, v in structs[s].items()}
        with zipfile.ZipFile(converted, "w") as archive:
            for name, value in contents.items():
                if np.isscalar(value) or (type(value) is np.ndarray and not value.dtype.hasobject):
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, value)
        converted.flush()
        os._exit(0)
    finally:
        os._exit(1)


def _unpacked(path: Path) -> Iterator[bytes]:
    """The content of the variables that are compressed."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(HEADER_BYTES)[-2:])
        while order and len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{order}2I", tag)
            if not size:
                return
            end = file.tell() + size
            if kind == COMPRESSED:
                yield from inflate(file)
            file.seek(end)
