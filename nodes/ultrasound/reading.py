"""Which files hold ultrasound, and their frames as messages. It is light to import."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from dermaflow.imaging.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from dermaflow.imaging.ultrasound.echoes import Echoes
from dermaflow.imaging.ultrasound.formats import arrays, clarius, metaimage, raw, ultrasonix
from dermaflow.nodes.ultrasound.settings import ScanSettings
from dermaflow.protocols import Origin, Scan

__all__ = ["ScanSettings", "is_companion", "is_scan_file", "parts", "read_scans"]

ULTRASONIX = {".rf", ".crf", ".drf"}
METAIMAGE = {".mha", ".mhd"}
HDF5 = {".h5", ".hdf5", ".hdf"}
ARRAYS = {".npy", ".npz", ".mat"} | HDF5
CLARIUS = {".raw", ".lzo"}
DICOM = {".dcm", ".dicom"}
TEXT = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xml", ".pdf", ".log"}
CLARIUS_SIDECAR = re.compile(r".*_(rf|iq|env)\.(yml|tgc(\.yml)?)", re.IGNORECASE)


def is_scan_file(path: Path, settings: ScanSettings) -> bool:
    """A picture counts only if `settings` say that pictures are B-mode, or give their spacing."""
    suffix = path.suffix.lower()
    if is_companion(path):
        return False
    if _is_dicom(path):
        from dermaflow.imaging.ultrasound.formats.pictures import is_ultrasound_dicom

        return is_ultrasound_dicom(path)
    if suffix in PICTURE_SUFFIXES:
        return settings.signal == "brightness" or settings.sample_mm is not None
    if suffix in ULTRASONIX | METAIMAGE | ARRAYS | CLARIUS | {".tar", ".bin"}:
        return True
    return settings.samples is not None and suffix not in VIDEO_SUFFIXES | TEXT


def is_companion(path: Path) -> bool:
    """Whether the file is read along with another: a Clarius sidecar, or the data of an .mhd."""
    suffix = path.suffix.lower()
    if suffix in (".raw", ".zraw"):
        return path.name in _data_files(path.parent, path.parent.stat().st_mtime_ns)
    return bool(CLARIUS_SIDECAR.fullmatch(path.name)) or (
        suffix == ".yml" and path.with_suffix(".raw").exists()
    )


def parts(path: Path) -> list[Path]:
    """The file, and the companion that is read with it, whether or not that exists."""
    suffix = path.suffix.lower()
    if suffix == ".mhd" and (name := _data_file(path)):
        return [path, path.parent / name]
    if suffix in CLARIUS:
        return [path, path.with_name(clarius.sidecar_name(path.name))]
    return [path]


def read_scans(path: Path, settings: ScanSettings, origin: Callable[[], Origin]) -> Iterator[Scan]:
    """Reads a frame at a time. Raises ValueError or OSError, naming the cause."""
    if path.stat().st_size == 0:
        raise ValueError("the file is empty")
    frames = 0
    for echoes in _read(path, settings):
        frames += 1
        yield settings.scan(echoes, origin)
    if not frames:
        raise ValueError("the file holds no frames")


def _read(path: Path, settings: ScanSettings) -> Iterator[Echoes]:
    suffix = path.suffix.lower()
    if suffix in METAIMAGE:
        return metaimage.read(path, settings.signal)
    if suffix in ARRAYS:
        return arrays.read(path, settings.variable, settings.axes, settings.signal)
    if suffix in PICTURE_SUFFIXES or _is_dicom(path):
        from dermaflow.imaging.ultrasound.formats import pictures

        return pictures.read_dicom(path) if _is_dicom(path) else pictures.read_picture(path)
    if suffix not in (".tar", ".lzo") and (layout := settings.layout()):
        return raw.read(path, layout)
    if suffix in ULTRASONIX:
        return ultrasonix.read(path)
    if suffix in CLARIUS | {".tar"}:
        return clarius.read_tar(path) if suffix == ".tar" else clarius.read(path)
    raise ValueError(
        "not a known ultrasound format; for raw binary, describe the layout with `samples` "
        "and `lines`"
    )


def _is_dicom(path: Path) -> bool:
    """Scanners often write DICOM files with no suffix, or with their UID as the name."""
    if not re.fullmatch(r"\.?\d*", path.suffix):
        return path.suffix.lower() in DICOM
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


@lru_cache(maxsize=8)
def _data_files(folder: Path, modified_ns: int) -> set[str | None]:
    return set(map(_data_file, folder.glob("*.[mM][hH][dD]")))


def _data_file(header: Path) -> str | None:
    with suppress(ValueError, OSError), header.open("rb") as file:
        return metaimage.read_header(file)["ElementDataFile"]
    return None
