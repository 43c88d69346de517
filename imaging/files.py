"""Finds the files that a user means by a list of files and folders."""

import errno
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif", ".avif", ".dcm", ".dicom"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}
    | {".mjpg", ".mjpeg"}
)

# What Windows, macOS, Office, network drives and DICOM discs leave behind. Hidden files count too.
_STRAY = re.compile(
    r"\..*|~\$.*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|@eadir|\$recycle\.bin"
    r"|lost\+found|system volume information|.*zone\.identifier|#recycle|dicomdir",
    re.IGNORECASE | re.DOTALL,
)


def find_files(
    paths: Iterable[str | os.PathLike[str]], suffixes: Collection[str] | None = None
) -> list[Path]:
    """The files in `paths` and below them, each once, with `2.jpg` before `10.jpg`.

    Inside a folder, stray files are passed over, as are those whose suffix, in any letter case,
    is not among `suffixes`. A file that is named outright is always kept.
    """
    found: dict[str, Path] = {}
    visited: set[Path] = set()
    for path in map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(path))
        for file in _walk(path, suffixes, visited) if path.is_dir() else [path]:
            found.setdefault(os.path.normpath(file.absolute()), file)
    return list(found.values())


def _walk(folder: Path, suffixes: Collection[str] | None, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # A link may lead back to a folder above it.
        return
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=natural_order):
        if _STRAY.fullmatch(path.name):
            continue
        if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
            yield path  # So that reading it reports it, and the rest go on.
        elif path.is_dir():
            yield from _walk(path, suffixes, visited)
        elif path.exists() and not path.is_file():
            continue  # Opening a pipe would wait for ever.
        elif suffixes is None or suffix_of(path) in suffixes:
            yield path


def suffix_of(path: Path) -> str:
    """In lower case. Scanners and archives write DICOM with no suffix, or a UID as the name."""
    if re.fullmatch(r"\.?\d*", path.suffix):
        with suppress(OSError), path.open("rb") as file:
            if is_dicom(file.read(132)):
                return ".dcm"
    return path.suffix.lower()


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
