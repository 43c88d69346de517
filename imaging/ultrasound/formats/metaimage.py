"""MetaImage files (.mha, .mhd), as ITK and the PLUS toolkit write them.

ITK's reader cannot stream a compressed sequence, so this one parses the header itself.
"""

import math
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.bounded import inflate
from dermaflow.imaging.names import locate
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
MAX_LINE_BYTES = 2**16
MAX_HEADER_BYTES = 200_000_000
MAX_HEADER_LINES = 2_000_000
"""PLUS writes some ten lines for each frame."""


def read_header(file: Stream) -> dict[str, str]:
    header: dict[str, str] = {}
    size = 0
    for _ in range(MAX_HEADER_LINES):
        line = file.readline(MAX_LINE_BYTES).removeprefix(BOM_UTF8)
        key, equals, value = (part.strip() for part in os.fsdecode(line).partition("="))
        if not line or (key and not equals):
            raise ValueError("not a MetaImage file, or a truncated one: no ElementDataFile line")
        if not key.startswith("Seq_Frame") or key.endswith("_ImageStatus"):
            header[key] = value
        if key == "ElementDataFile":
            return header
        if (size := size + len(line)) > MAX_HEADER_BYTES:
            break
    raise ValueError(
        f"the header is over the limit of {MAX_HEADER_LINES:,} lines "
        f"or {MAX_HEADER_BYTES / 1e6:g} MB"
    )


def data_file(path: Path, header: dict[str, str]) -> Path | None:
    """Where the frames are, if not in the header's own file. It can be in no other folder."""
    name = header["ElementDataFile"].removeprefix("./").removeprefix(".\\")
    if name.upper() == "LOCAL":
        return None
    if not name or Path(name).name != name:
        raise ValueError(f"its data file {name!r} is not beside it")
    return locate(path.parent / name)


def read(path: Path, signal: Signal | None = None) -> Iterator[Echoes]:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        header = read_header(file)
        frames, shape, dtype = _layout(header)
        if beside := data_file(path, header):
            if not beside.is_file():
                raise ValueError(f"its data file {beside.name!r} is not beside it")
            file = stack.enter_context(beside.open("rb"))
            file.seek(min(max(_number(header, "HeaderSize"), 0), beside.stat().st_size))
        left = Path(file.name).stat().st_size - file.tell()
        stream: Stream = file
        if _is_true(header, "CompressedData"):
            promised = _number(header, "CompressedDataSize")
            check_length(min(left, promised), promised, "the compressed frames")
            stream = from_chunks(inflate(file))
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
        x_mm, y_mm = _spacing(header)
        for number in range(frames):
            image = to_grey(read_array(stream, shape, dtype, f"frame {number}"))
            if orientation in ("", "XX"):
                signal, sideways = identify(image, signal)
                orientation = "FM" if sideways else "MF"
            signal = signal or identify(image)[0]
            status = ascii(header.get(f"Seq_Frame{number:04d}_ImageStatus", "OK"))[1:-1]
            sample_mm, line_mm = (x_mm, y_mm) if orientation[0] in "FN" else (y_mm, x_mm)
            yield Echoes(
                _upright(image, orientation, kind),
                signal,
                sample_mm,
                line_mm,
                fault=None if status.upper() == "OK" else f"the scanner marked the frame {status}",
            )
        # Reaching the end of a compressed stream also verifies its checksum.
        if stream is not file and stream.read(1):
            raise ValueError(f"the file does not match its header: it has over {frames} frames")


def _layout(header: dict[str, str]) -> tuple[int, tuple[int, int, int], np.dtype[Any]]:
    """The number of frames, and a frame's shape as stored: y, x, channel."""
    sizes = header.get("DimSize", "").split()
    if not 2 <= len(sizes) <= 10 or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"DimSize {header.get('DimSize')!r} is not two or more whole numbers")
    width, height, *rest = map(int, sizes)
    check_size(width, height, frames=math.prod(rest))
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


def _spacing(header: dict[str, str]) -> tuple[float | None, ...]:
    text = header.get("ElementSpacing", "")
    try:
        return stated_spacing(*[*map(float, text.split()), 1, 1][:2])
    except ValueError:
        raise ValueError(f"ElementSpacing {text!r} is not numbers with decimal points") from None


def _number(header: dict[str, str], key: str) -> int:
    try:
        return int(header.get(key, 0))
    except ValueError:
        raise ValueError(f"{key} {header[key]!r} is not a whole number") from None


def _is_true(header: dict[str, str], key: str) -> bool:
    return header.get(key, "").lower() in ("true", "1")
