"""IMAGE messages of the OpenIGTLink protocol, versions 1 to 3."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np
from fastcrc import crc64

from dermaflow.imaging.ultrasound.echoes import (
    Echoes,
    Signal,
    check_size,
    identify,
    stated_spacing,
    to_grey,
)

HEADER = struct.Struct(">H12s20s8xQQ")
IMAGE_HEADER = struct.Struct(">2xBBBx3H12f6H")
SCALAR_TYPES = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
MAX_BODY_BYTES = 2**28


@dataclass(frozen=True)
class Header:
    version: int
    kind: str
    device: str
    body_bytes: int
    crc: int

    @classmethod
    def parse(cls, data: bytes) -> Self:
        version, kind, device, size, crc = HEADER.unpack(data)
        if not 1 <= version <= 3 or size > MAX_BODY_BYTES:
            raise ValueError(
                f"not OpenIGTLink, or too large: header version {version}, body of {size:,} bytes"
            )
        kind, device = (name.split(b"\0")[0].decode(errors="replace") for name in (kind, device))
        return cls(version, kind, device, size, crc)


def decode_image(
    header: Header, body: bytes, signal: Signal | None = None, order: str | None = None
) -> list[Echoes]:
    """The frames of one message. `order` is "lines" if each row of the image is a scan line."""
    if header.crc and crc64.ecma_182(body) != header.crc:  # Senders may leave it zero.
        raise ValueError("the OpenIGTLink message fails its checksum")
    start = int.from_bytes(body[:2]) if header.version > 1 else 0
    if len(body) < start + IMAGE_HEADER.size:
        raise ValueError("the OpenIGTLink message is too short for an image")
    channels, scalar, endian, width, height, frames, *rest = IMAGE_HEADER.unpack_from(body, start)
    check_size(width, height)
    if not frames:
        raise ValueError("the OpenIGTLink message holds no frames")
    if scalar not in SCALAR_TYPES or channels not in (1, 3):
        raise ValueError(f"cannot read {channels} channels of OpenIGTLink scalar type {scalar}")
    if rest[12:] != [0, 0, 0, width, height, frames]:
        raise ValueError("the OpenIGTLink message holds only a part of its image")
    dtype = np.dtype((">" if endian == 1 else "<") + SCALAR_TYPES[scalar])
    start, count = start + IMAGE_HEADER.size, frames * height * width * channels
    if len(body) < start + count * dtype.itemsize:
        raise ValueError(f"the OpenIGTLink message is too short for {width} x {height} pixels")
    x_mm, y_mm = stated_spacing(float(np.linalg.norm(rest[:3])), float(np.linalg.norm(rest[3:6])))

    decoded = []
    for picture in np.frombuffer(body, dtype, count, start).reshape(-1, height, width, channels):
        image = to_grey(picture)
        # Noise does not oscillate, and a live probe off the skin may send nothing else.
        found, sideways = identify(image, signal or (None if dtype.itemsize == 1 else "rf"))
        if sideways if order is None else order == "lines":
            decoded.append(Echoes(image.T, found, x_mm, y_mm))
        else:
            decoded.append(Echoes(image, found, y_mm, x_mm))
    return decoded
