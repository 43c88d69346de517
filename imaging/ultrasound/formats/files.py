"""Chooses the reader for a file. Readers that need a heavy library are imported when used."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from dermaflow.imaging.files import PICTURE_SUFFIXES, suffix_of
from dermaflow.imaging.names import fold, locate
from dermaflow.imaging.ultrasound.echoes import Echoes, Signal
from dermaflow.imaging.ultrasound.formats import arrays, clarius, metaimage, raw, ultrasonix

ULTRASONIX = {".rf", ".crf", ".drf"}
METAIMAGE = {".mha", ".mhd"}
ARRAYS = {".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf"}
CLARIUS = {".raw", ".lzo"}
SCAN_SUFFIXES = ULTRASONIX | METAIMAGE | ARRAYS | CLARIUS | {".tar", ".bin"}
CLARIUS_SIDECAR = re.compile(r".*_(rf|iq|env)\.(yml|tgc(\.yml)?)", re.IGNORECASE)


def read_echoes(
    path: Path,
    *,
    layout: raw.Layout | None = None,
    signal: Signal | None = None,
    variable: str | None = None,
    axes: str | None = None,
) -> Iterator[Echoes]:
    """Reads a frame at a time. Raises ValueError or OSError, naming the cause."""
    suffix = path.suffix.lower()
    if path.stat().st_size == 0:  # As are a pipe and a device.
        raise ValueError("the file is empty")
    if suffix in METAIMAGE:
        return metaimage.read(path, signal)
    if suffix in ARRAYS:
        return arrays.read(path, variable, axes, signal)
    if suffix in PICTURE_SUFFIXES or is_dicom(path):
        from dermaflow.imaging.ultrasound.formats import pictures

        return pictures.read_dicom(path) if is_dicom(path) else pictures.read_picture(path)
    if suffix == ".tar":
        return clarius.read_tar(path)
    if layout and suffix != ".lzo":
        return raw.read(path, layout)
    if suffix in ULTRASONIX:
        return ultrasonix.read(path)
    if suffix in CLARIUS:
        return clarius.read(path)
    raise ValueError(
        "not a known ultrasound format; for raw binary, describe the layout with `samples` "
        "and `lines`"
    )


def is_dicom(path: Path) -> bool:
    return suffix_of(path) in (".dcm", ".dicom")


def is_companion(path: Path) -> bool:
    """Whether the file is read along with another: a Clarius sidecar, or the data of an .mhd."""
    suffix = path.suffix.lower()
    if suffix in (".raw", ".zraw"):
        return fold(path.name) in _data_files(path.parent, path.parent.stat().st_mtime_ns)
    return bool(CLARIUS_SIDECAR.fullmatch(path.name)) or (
        suffix == ".yml" and locate(path.with_suffix(".raw")).exists()
    )


def parts(path: Path) -> list[Path]:
    """The file, and the companion that is read with it, whether or not that exists."""
    suffix = path.suffix.lower()
    if suffix == ".mhd" and (beside := _data_file(path)):
        return [path, beside]
    if suffix in CLARIUS:
        return [path, locate(path.with_name(clarius.sidecar_name(path.name)))]
    return [path]


@lru_cache(maxsize=8)
def _data_files(folder: Path, modified_ns: int) -> set[str]:
    """A header that is still being written is taken to name the .raw of its own name."""
    headers = filter(Path.is_file, folder.glob("*.[mM][hH][dD]"))
    return {fold((_data_file(header) or header.with_suffix(".raw")).name) for header in headers}


def _data_file(header: Path) -> Path | None:
    with suppress(ValueError, OSError), header.open("rb") as file:
        return metaimage.data_file(header, metaimage.read_header(file))
    return None
