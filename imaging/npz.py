"""Reads a NumPy .npz file that anyone may have written."""

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 10**9
"""Of all its arrays, unpacked."""


def read_npz(file: Path | IO[bytes]) -> dict[str, NDArray[Any]]:
    """Every array, by name. One of Python objects is refused, since loading it would run code."""
    try:
        with zipfile.ZipFile(file) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) <= MAX_BYTES:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return {name[:-4]: _read_member(archive, name) for name in names}
    except (PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # Zip, zlib and NumPy answer damage in many ways.
        raise ValueError(f"not a NumPy array of numbers, or truncated: {error}") from error
    raise ValueError(f"it unpacks to {size / 1e6:.0f} MB; the limit is {MAX_BYTES / 1e6:g} MB")


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        return np.lib.format.read_array(member)
