"""MetaImage files (.mha, .mhd), as ITK and the PLUS toolkit write them.

ITK's reader cannot stream a compressed sequence, so this one parses the header itself.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import (
    Echoes,
    Signal,
    check_size,
    identify,
    stated_spacing,
    to_grey,
)
from dermaflow.imaging.ultrasound.formats.binary import (
    Stream,
    as_complex,
    check_length,
    from_chunks,
    read_array,
)

ELEMENT_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
SIGNALS: dict[str, Signal] = {
    "BRIGHTNESS": "brightness",
    "RGB_COLOR": "brightness",
    "RF_REAL": "rf",
    "RF_IQ_LINE": "iq",
    "RF_I_LINE_Q_LINE": "iq",
}
CHUNK_BYTES = 2**16


def read_header(file: Stream) -> dict[str, str]:
    header: dict[str, str] = {}
    while "ElementDataFile" not in header:
        line = file.readline(CHUNK_BYTES).decode("utf-8-sig", "replace")
        key, equals, value = line.partition("=")
        if not line or (line.strip() and not equals):
            raise ValueError("not a MetaImage file, or a truncated one: no ElementDataFile line")
        header[key.strip()] = value.strip()
    return header


def read(path: Path, signal: Signal | None = None) -> Iterator[Echoes]:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        header = read_header(file)
        frames, shape, dtype = _layout(header)
        if (name := header["ElementDataFile"].removeprefix("./")).upper() != "LOCAL":
            if Path(name).name != name or not (path.parent / name).is_file():
                raise ValueError(f"its data file {name!r} is not beside it")
            file = stack.enter_context((path.parent / name).open("rb"))
            file.seek(max(int(header.get("HeaderSize", 0)), 0))
        left = Path(file.name).stat().st_size - file.tell()
        stream: Stream = file
        if _is_true(header, "CompressedData"):
            promised = int(header.get("CompressedDataSize", 0))
            check_length(min(left, promised), promised, "the compressed frames")
            stream = from_chunks(_inflate(file))
        else:
            needed = frames * math.prod(shape) * dtype.itemsize
            if 0 < left - needed <= 2:  # An editor has added a line ending.
                left = needed
            check_length(left, needed, f"{frames} frames of {shape[1]} x {shape[0]}")

        kind = header.get("UltrasoundImageType", "").upper()
        if kind and kind not in SIGNALS:
            raise ValueError(f"UltrasoundImageType {kind} is not one of {', '.join(SIGNALS)}")
        signal = SIGNALS.get(kind, signal)
        orientation = header.get("UltrasoundImageOrientation", "").upper()[:2]
        spacing = [*map(float, header.get("ElementSpacing", "").split()), 1, 1]
        x_mm, y_mm = stated_spacing(*spacing[:2])
        for number in range(frames):
            image = to_grey(read_array(stream, shape, dtype, f"frame {number}"))
            if orientation in ("", "XX"):
                signal, sideways = identify(image, signal)
                orientation = "FM" if sideways else "MF"
            signal = signal or identify(image)[0]
            status = header.get(f"Seq_Frame{number:04d}_ImageStatus", "OK")
            sample_mm, line_mm = (x_mm, y_mm) if orientation[0] in "FN" else (y_mm, x_mm)
            yield Echoes(
                _upright(image, orientation, kind),
                signal,
                sample_mm,
                line_mm,
                fault=None if status.upper() == "OK" else f"the scanner marked the frame {status}",
            )
        stream.read(1)  # Reaching the end of a compressed stream verifies its checksum.


def _layout(header: dict[str, str]) -> tuple[int, tuple[int, int, int], np.dtype[Any]]:
    """The number of frames, and a frame's shape as stored: y, x, channel."""
    sizes = header.get("DimSize", "").split()
    if len(sizes) < 2 or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"DimSize {header.get('DimSize')!r} is not two or more whole numbers")
    width, height, *rest = map(int, sizes)
    check_size(width, height)
    if (element := header.get("ElementType")) not in ELEMENT_TYPES:
        raise ValueError(f"ElementType {element} is not one of {', '.join(ELEMENT_TYPES)}")
    if (channels := header.get("ElementNumberOfChannels", "1")) not in ("1", "3"):
        raise ValueError(f"{channels} channels are neither one signal nor RGB")
    big = _is_true(header, "BinaryDataByteOrderMSB") or _is_true(header, "ElementByteOrderMSB")
    dtype = np.dtype((">" if big else "<") + ELEMENT_TYPES[element])
    return math.prod(rest), (height, width, int(channels)), dtype


def _upright(image: NDArray[Any], orientation: str, kind: str) -> NDArray[Any]:
    """Puts the probe at the top and its marked side to the right."""
    if "".join(sorted(orientation)) not in ("FM", "FU", "MN", "NU"):
        raise ValueError(f"UltrasoundImageOrientation {orientation} is not F or N with M or U")
    frame = image.T if orientation[0] in "FN" else image
    if SIGNALS.get(kind) == "iq":
        pairs = frame if kind == "RF_IQ_LINE" else frame.T
        if len(pairs) % 2:
            raise ValueError(f"{kind} needs pairs of I and Q, and {len(pairs)} is odd")
        iq = as_complex(pairs[::2], pairs[1::2])
        frame = iq if kind == "RF_IQ_LINE" else iq.T
    return frame[:: -1 if "N" in orientation else 1, :: -1 if "U" in orientation else 1]


def _inflate(file: Stream) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    try:
        while not inflater.eof:
            if not (packed := inflater.unconsumed_tail or file.read(CHUNK_BYTES)):
                yield inflater.flush()
                return
            yield inflater.decompress(packed, 16 * CHUNK_BYTES)
    except zlib.error as error:
        raise ValueError(f"the compressed data is damaged: {error}") from error


def _is_true(header: dict[str, str], key: str) -> bool:
    return header.get(key, "").lower() in ("true", "1")
