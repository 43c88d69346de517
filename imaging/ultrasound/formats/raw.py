"""Frames with no header that describes them: DUB-style exports and digitisers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import (
    MIN_OSCILLATION,
    MIN_SIDE,
    Echoes,
    Signal,
    check_size,
    oscillation,
)
from dermaflow.imaging.ultrasound.formats.binary import as_complex, read_exactly


@dataclass(frozen=True)
class Layout:
    samples: int
    lines: int
    dtype: str = "uint16"
    byte_order: Literal["little", "big"] = "little"
    order: Literal["lines", "rows"] = "lines"
    header_bytes: int = 0
    frame_header_bytes: int = 0
    offset: float | None = None
    signal: Signal = "rf"

    def __post_init__(self) -> None:
        check_size(self.samples, self.lines)

    @property
    def frame_bytes(self) -> int:
        values = self.samples * self.lines * (2 if self.signal == "iq" else 1)
        return self.frame_header_bytes + values * np.dtype(self.dtype).itemsize

    def decode(self, data: bytes, *, verify: bool = False) -> Echoes:
        dtype = np.dtype(self.dtype).newbyteorder(self.byte_order)
        values = np.frombuffer(data, dtype, offset=self.frame_header_bytes)
        if verify and (problem := self._misfit(values)):
            raise ValueError(f"wrong layout: {problem}")
        if self.offset and self.signal != "rf":  # RF loses its offset with the rest of its DC.
            values = values.astype(np.float32) - self.offset
        if self.signal == "iq":
            values = as_complex(values[::2], values[1::2])
        return Echoes(self._arrange(values, self.order), self.signal)

    def _arrange(self, values: NDArray[Any], order: str) -> NDArray[Any]:
        if order == "lines":
            return values.reshape(self.lines, self.samples).T
        return values.reshape(self.samples, self.lines)

    def _misfit(self, values: NDArray[Any]) -> str | None:
        """Blames a setting only if the frame makes better sense without it, so noise passes."""
        if values.dtype.kind == "f":
            if not (np.abs(values) < 1e15).all():
                return f"the samples are not {self.dtype} numbers (check dtype and byte_order)"
        else:
            calmer, wilder = sorted(float(values[start::2].std()) for start in (0, 1))
            if values.itemsize == 1 and self.signal == "rf" and wilder > max(60, 1.5 * calmer):
                return f"the samples look 16 bits wide, not {self.dtype}"
            other_sign = values.view(values.dtype.str.translate(str.maketrans("iu", "ui")))
            roughness = _roughness(values)
            if 2 * _roughness(other_sign) < roughness:
                return f"the samples look like {other_sign.dtype.name}, not {self.dtype}"
            if any(2 * _roughness(each.byteswap()) < roughness for each in (values, other_sign)):
                return "the bytes of each sample look swapped (check byte_order and header_bytes)"
        if self.signal != "rf":
            return None
        mean, spread = values.mean(dtype=float), values.std(dtype=float)
        if self.offset is not None and abs(mean - self.offset) > max(spread, abs(mean) / 10):
            return f"the samples centre on {mean:.0f}, not on the offset {self.offset:g}"
        other = "rows" if self.order == "lines" else "lines"
        stated = oscillation(self._arrange(values, self.order))
        if oscillation(self._arrange(values, other)) > max(MIN_OSCILLATION, 1.5 * stated):
            return f"the echoes oscillate only with order: {other}"
        setting = "samples" if self.order == "lines" else "lines"
        length = getattr(self, setting)
        if period := _other_period(np.abs(values - mean), length, self.order):
            return f"the data repeats about every {period} values, but `{setting}` is {length}"
        return None


def read(path: Path, layout: Layout) -> Iterator[Echoes]:
    length = path.stat().st_size
    frames, rest = divmod(length - layout.header_bytes, layout.frame_bytes)
    if frames < 1 or rest:
        raise ValueError(
            f"the file is truncated or the layout is wrong: {length:,} bytes are not a header of "
            f"{layout.header_bytes:,} and whole frames of {layout.frame_bytes:,}"
        )
    check_size(layout.samples, layout.lines, frames=frames)
    with path.open("rb") as file:
        file.seek(layout.header_bytes)
        for number in range(frames):
            data = read_exactly(file, layout.frame_bytes, f"frame {number}")
            yield layout.decode(data, verify=True)


def _roughness(values: NDArray[Any]) -> float:
    return float(np.abs(np.diff(values[::3].astype(np.float32))).mean())


def _other_period(magnitudes: NDArray[Any], stated: int, order: str) -> int | None:
    """The distance at which the data recurs, as neighbouring lines do, if not the stated one."""
    count = min(len(magnitudes), 2**16)
    middle = np.sqrt(magnitudes[(len(magnitudes) - count) // 2 :][:count])
    if order == "lines":  # The carrier recurs too.
        middle = np.convolve(middle, np.ones(2 * MIN_SIDE), "valid")
    recurrence = np.fft.irfft(np.abs(np.fft.rfft(middle - middle.mean())) ** 2)[: count // 4]
    if 2 * stated >= len(recurrence) or recurrence[0] < 1e-6:
        return None
    recurrence /= recurrence[0]
    # Close values are alike anyway: what counts is a rise out of the dip that follows.
    rise = recurrence - np.minimum.accumulate(np.maximum(recurrence, 0))
    best = MIN_SIDE + int(rise[MIN_SIDE:].argmax())
    ratio = max(best / stated, stated / best)
    whole = abs(ratio - round(ratio)) < 0.02
    if rise[best] < 0.25 or ratio < 1.05 or (whole and best > stated and order == "rows"):
        return None
    # Two lines taken for one still recur at the stated length, only less well.
    share = 1 if whole and best < stated else 0.6
    return best if recurrence[stated] < share * recurrence[best] else None
