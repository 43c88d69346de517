"""Reading that a huge, endless or tightly packed file cannot make run out of memory."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

CHUNK_BYTES = 2**16


def read_whole(path: Path, most_bytes: int) -> bytes:
    """Raises ValueError, which does not name the file, if it is over the limit."""
    with path.open("rb") as file:
        if path.stat().st_size <= most_bytes:
            # A pipe or a device does not know its size.
            content = file.read() if path.is_file() else file.read(most_bytes + 1)
            if len(content) <= most_bytes:
                return content
    raise ValueError(f"the file is larger than the limit of {most_bytes / 1e6:g} MB")


def read_text(path: Path, most_bytes: int, fix: str = "save it as UTF-8") -> str:
    try:
        return read_whole(path, most_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {fix}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def inflate(file: IO[bytes], *, headless: bool = False) -> Iterator[bytes]:
    """The zlib stream, or bare deflate stream, that starts here, in pieces."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS if headless else zlib.MAX_WBITS)
    try:
        while not inflater.eof:
            if not (packed := inflater.unconsumed_tail or file.read(CHUNK_BYTES)):
                yield inflater.flush()
                return
            yield inflater.decompress(packed, 16 * CHUNK_BYTES)
    except zlib.error as error:
        raise ValueError(f"the compressed data is damaged: {error}") from error


def check_unpacked(pieces: Iterator[bytes], most_bytes: int) -> None:
    """A dry run, for libraries that unpack a whole file before they look at it."""
    size = 0
    for piece in pieces:
        if (size := size + len(piece)) > most_bytes:
            raise ValueError(f"it unpacks to more than the limit of {most_bytes / 1e6:g} MB")
