"""Clarius raw exports: a .raw or .raw.lzo with its .yml sidecar, or the scanner's .tar of them."""

import re
import struct
import tarfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.bounded import read_whole
from dermaflow.imaging.names import fold, locate
from dermaflow.imaging.ultrasound.echoes import Echoes, Signal, check_size
from dermaflow.imaging.ultrasound.formats import lzop
from dermaflow.imaging.ultrasound.formats.binary import (
    Stream,
    as_complex,
    check_length,
    from_chunks,
    read_array,
    read_exactly,
)

HEADER = struct.Struct("<4x4I")
TIME_BYTES = 8
SIGNALS: dict[int, Signal] = {1: "brightness", 2: "rf", 4: "iq"}
"""By bytes per sample. The scanner's "envelope" is already log-compressed."""
MAX_SIDECAR_BYTES = 4_000_000
MAX_MEMBERS = 10_000
RAW_NAME = re.compile(r"(.*?)\.raw(\.lzo)?$", re.IGNORECASE)


class DopplerError(ValueError):
    def __init__(self) -> None:
        super().__init__("this is colour Doppler data (each beam is fired many times), not B-mode")


def read(path: Path) -> Iterator[Echoes]:
    sidecar = locate(path.with_name(sidecar_name(path.name)))
    with path.open("rb") as file:
        text = read_whole(sidecar, MAX_SIDECAR_BYTES).decode("latin-1") if sidecar.is_file() else ""
        yield from _frames(file, path.name, path.stat().st_size, text)


def read_tar(path: Path) -> Iterator[Echoes]:
    """An archive may hold one capture in several forms. The richest is read: RF, IQ, envelope."""
    try:
        with tarfile.open(path, "r:") as archive:
            if len(listed := list(islice(archive, MAX_MEMBERS + 1))) > MAX_MEMBERS:
                raise ValueError(f"the archive holds more than the limit of {MAX_MEMBERS:,} files")
            members = {fold(member.name): member for member in listed if member.isfile()}
            captures: dict[str, list[str]] = {}
            for name in sorted(members, key=lambda name: ("_rf." not in name, "_iq." not in name)):
                if RAW_NAME.match(name) and not Path(name).name.startswith("."):
                    captures.setdefault(re.sub(r"_(rf|iq|env)\..*", "", name), []).append(name)
            if not captures:
                raise ValueError("the archive holds no Clarius .raw or .raw.lzo file")
            for _, forms in sorted(captures.items()):
                yield from _first_readable(archive, members, forms)
    # tarfile believes whatever size a header states, and follows headers by recursion.
    except (tarfile.TarError, EOFError, MemoryError, OverflowError, RecursionError) as error:
        raise ValueError(f"the archive is truncated or damaged: {error}") from error


def _first_readable(
    archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], forms: list[str]
) -> Iterator[Echoes]:
    for name in forms:
        beside = members.get(sidecar_name(name))
        sidecar = archive.extractfile(beside) if beside else None
        text = sidecar.read(MAX_SIDECAR_BYTES).decode("latin-1") if sidecar else ""
        if file := archive.extractfile(name):
            try:
                yield from _frames(file, name, members[name].size, text)
                return
            except DopplerError:
                if name == forms[-1]:
                    raise


def _frames(file: Stream, name: str, length: int, sidecar: str) -> Iterator[Echoes]:
    packed = name.lower().endswith(".lzo")
    stream = from_chunks(lzop.blocks(file)) if packed else file
    frames, lines, samples, width = HEADER.unpack(read_exactly(stream, HEADER.size, "the header"))
    if width not in SIGNALS:
        raise ValueError(
            "not a Clarius file; for raw binary, describe the layout with `samples` and `lines`"
        )
    check_size(samples, lines, frames=frames)
    if not packed:
        needed = HEADER.size + frames * (TIME_BYTES + lines * samples * width)
        check_length(length, needed, f"{frames} frames of {samples} x {lines}")
    stated = re.search(r"samples per line: *(\d{1,9}), *number of lines: *(\d{1,9})", sidecar)
    if stated and (int(stated[1]), int(stated[2])) != (samples, lines):
        raise ValueError(
            f"the sidecar describes {stated[1]} x {stated[2]}, and the file {samples} x {lines}"
        )
    beams = re.findall(r"\{rx element:.*", sidecar)
    if len(set(beams)) * 4 <= len(beams) and beams:
        raise DopplerError
    sampling_mhz = _megahertz(sidecar, "sampling rate")
    frequency_mhz = _megahertz(sidecar, "transmit frequency")

    for number in range(frames):
        read_exactly(stream, TIME_BYTES, f"frame {number}")
        shape = lines, samples, 2 if width == 4 else 1
        values = read_array(stream, shape, "u1" if width == 1 else "<i2", f"frame {number}")
        frame = as_complex(values[..., 0], values[..., 1]) if width == 4 else values[..., 0]
        if width == 4 and not beams and number == 0 and _repeats_pulses(frame):
            raise DopplerError
        yield Echoes(
            frame.T, SIGNALS[width], sampling_mhz=sampling_mhz, frequency_mhz=frequency_mhz
        )


def _repeats_pulses(iq: NDArray[Any]) -> bool:
    """Doppler data keeps a sample's pulses together, so it jumps only at regular intervals."""
    jumps = np.abs(np.diff(iq.ravel()))
    typical = jumps.mean()
    return any(jumps[pulses - 1 :: pulses].mean() > 2 * typical for pulses in range(4, 33))


def sidecar_name(name: str) -> str:
    return RAW_NAME.sub(r"\1", name) + ".yml"


def _megahertz(sidecar: str, key: str) -> float | None:
    """The sidecars are not valid YAML, so they are searched as text."""
    found = re.search(rf"^{key}: *(\d+(?:\.\d+)?) *([kM]?)Hz", sidecar, re.MULTILINE)
    return (float(found[1]) / {"": 1e6, "k": 1e3, "M": 1}[found[2]] or None) if found else None
