"""The .lzo container of the `lzop` program, in which Clarius scanners export their files."""

import zlib
from collections.abc import Iterator

from lzallright import LZOCompressor, LZOError

from dermaflow.imaging.ultrasound.formats.binary import Stream, read_exactly

MAGIC = b"\x89LZO\x00\r\n\x1a\n"
MAX_BLOCK_BYTES = 2**20
"""lzop writes 256 KiB. A forged block can unpack to 255 times this before it is found out."""
PLAIN_CHECKSUMS = {0x1: zlib.adler32, 0x100: zlib.crc32}
PACKED_CHECKSUMS = (0x2, 0x200)
EXTRA_FIELD, FILTER = 0x40, 0x800


def blocks(file: Stream) -> Iterator[bytes]:
    """The decompressed content, a block at a time."""

    def take(count: int) -> bytes:
        return read_exactly(file, count, "a part of the LZO stream")

    def number(size: int = 4) -> int:
        return int.from_bytes(take(size))

    if take(len(MAGIC)) != MAGIC or number(2) < 0x0940:
        raise ValueError("not a file of lzop 0.94 or later")
    take(6)  # Two more versions, the method and the level.
    if (flags := number()) & (EXTRA_FIELD | FILTER):
        raise ValueError("LZO files with filters or extra fields cannot be read")
    take(12)  # Mode and time.
    take(number(1) + 4)  # Name and header checksum.

    while size := number():
        if not (packed_size := number()) <= size <= MAX_BLOCK_BYTES:
            raise ValueError("the LZO data is damaged: a block has an impossible size")
        expected = {digest: number() for flag, digest in PLAIN_CHECKSUMS.items() if flags & flag}
        if packed_size == size:
            block = take(size)
        else:
            take(sum(4 for flag in PACKED_CHECKSUMS if flags & flag))
            try:
                block = LZOCompressor.decompress(take(packed_size), size)
            except LZOError as error:
                raise ValueError(f"the LZO data is damaged: {error}") from error
        if len(block) != size or any(digest(block) != value for digest, value in expected.items()):
            raise ValueError("the LZO data is damaged: a block fails its checksum")
        yield block
