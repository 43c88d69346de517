"""Which files hold ultrasound, and their frames as messages. It is light to import."""

from collections.abc import Callable, Iterator
from pathlib import Path

from dermaflow.imaging.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from dermaflow.imaging.ultrasound.formats.files import (
    SCAN_SUFFIXES,
    is_companion,
    is_dicom,
    read_echoes,
)
from dermaflow.nodes.ultrasound.settings import ScanSettings
from dermaflow.protocols import Origin, Scan

__all__ = ["ScanSettings", "is_companion", "is_scan_file", "read_scans"]

TEXT = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xml", ".pdf", ".log"}


def is_scan_file(path: Path, settings: ScanSettings) -> bool:
    """A picture counts only if `settings` say that pictures are B-mode, or give their spacing."""
    suffix = path.suffix.lower()
    if is_companion(path):
        return False
    if is_dicom(path):
        from dermaflow.imaging.ultrasound.formats.pictures import is_ultrasound_dicom

        return is_ultrasound_dicom(path)
    if suffix in PICTURE_SUFFIXES:
        return settings.signal == "brightness" or settings.sample_mm is not None
    if suffix in SCAN_SUFFIXES:
        return True
    return settings.samples is not None and suffix not in VIDEO_SUFFIXES | TEXT


def read_scans(path: Path, settings: ScanSettings, origin: Callable[[], Origin]) -> Iterator[Scan]:
    """Reads a frame at a time. Raises ValueError or OSError, naming the cause."""
    echoes = None
    for echoes in read_echoes(
        path,
        layout=settings.layout(),
        signal=settings.signal,
        variable=settings.variable,
        axes=settings.axes,
    ):
        yield settings.scan(echoes, origin)
    if echoes is None:
        raise ValueError("the file holds no frames")
