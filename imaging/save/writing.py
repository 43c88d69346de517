"""Output files that appear whole or not at all, and never take another's place unasked."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def require_free(path: Path, overwrite: bool, *inputs: Path | None) -> None:
    """Raises now what writing would raise only after the work is done."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a {'folder' if path.is_dir() else 'device'}: name a file")
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise ValueError(f"{path} cannot be written: {folder} is no folder that you may write to")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{path} is one of the inputs: choose another name")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists: choose another name, or add --overwrite")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A file to write, readable by its owner only, which becomes `path` if nothing goes wrong."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(path.suffix, prefix=".partial-", dir=path.parent)
    os.close(descriptor)
    try:
        yield Path(name)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, "utf-8", "backslashreplace")  # It may quote a file's name.
