"""Reads a NumPy .npz file that anyone may have written."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 10**9
"""Of all its arrays, unpacked."""


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    """Every array, by name. One of Python objects is refused, since loading it would run code."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if (size := sum(member.file_size for member in archive.infolist())) <= MAX_BYTES:
                    names = [name for name in archive.namelist() if name.endswith(".npy")]
                    return {
                        name[:-4]: np.lib.format.read_array(archive.open(name)) for name in names
                    }
        except Exception as error:  # Zip, zlib and NumPy answer damage in many ways.
            raise ValueError(f"not a NumPy array of numbers, or truncated: {error}") from error
    raise ValueError(
        f"it unpacks to {size / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB for .npz"
    )
