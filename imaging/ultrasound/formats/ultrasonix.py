"""Ultrasonix (Sonix) research files."""

import struct
from collections.abc import Iterator
from pathlib import Path

from dermaflow.imaging.ultrasound.echoes import Echoes, check_size
from dermaflow.imaging.ultrasound.formats.binary import check_length, read_array, read_exactly

HEADER = struct.Struct("<5i36x2i12x")
TAG_BYTES = 4
RF = 16
DOPPLER_TYPES = {128, 256, 512, 1024, 2048, 4096}


def read(path: Path) -> Iterator[Echoes]:
    with path.open("rb") as file:
        kind, frames, lines, samples, bits, transmit_hz, sampling_hz = HEADER.unpack(
            read_exactly(file, HEADER.size, "the Ultrasonix header")
        )
        if kind in DOPPLER_TYPES:
            raise ValueError(f"this is Doppler data (Ultrasonix type {kind}), not a B-mode scan")
        if kind != RF or bits != 16 or frames < 0:
            raise ValueError(
                f"not Ultrasonix RF: the header says type {kind}, {bits} bits and {frames} frames, "
                f"where RF is type {RF} with 16 bits"
            )
        check_size(samples, lines, frames=frames)
        # Software before version 6 tags each frame, and only the file's length tells.
        length = path.stat().st_size
        plain = HEADER.size + frames * lines * samples * 2
        tag = TAG_BYTES if length > plain else 0
        check_length(length, plain + frames * tag, f"{frames} frames of {samples} x {lines}")
        for number in range(frames):
            file.read(tag)
            yield Echoes(
                read_array(file, (lines, samples), "<i2", f"frame {number}").T,
                "rf",
                sampling_mhz=sampling_hz / 1e6 if sampling_hz > 0 else None,
                frequency_mhz=transmit_hz / 1e6 if transmit_hz > 0 else None,
            )
