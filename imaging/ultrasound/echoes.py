"""One frame as read from a file or a socket, and how to tell what kind of signal it holds."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Signal = Literal["rf", "iq", "envelope", "brightness"]
Floats = NDArray[np.float32]
Grey = NDArray[np.uint8]
Mask = NDArray[np.bool_]

SOFT_TISSUE_M_S = 1540.0
MIN_SIDE = 16
MAX_FRAME_SAMPLES = 2**25
MAX_FRAMES = 1_000_000
POSSIBLE = {
    "sample_mm": (1e-4, 10),
    "line_mm": (1e-4, 10),
    "sampling_mhz": (0.1, 10_000),
    "frequency_mhz": (0.01, 1000),
}
MIN_OSCILLATION = 0.25
MAX_DOWNSHIFT = 3
"""Attenuation can halve the frequency of echoes. Beyond this, the probe or its scale is another."""


@dataclass(frozen=True)
class Echoes:
    """A frame, [sample, line], and what its source says of it."""

    samples: NDArray[Any]
    signal: Signal
    sample_mm: float | None = None
    line_mm: float | None = None
    sampling_mhz: float | None = None
    frequency_mhz: float | None = None
    fault: str | None = None

    def __post_init__(self) -> None:
        """A figure that no probe has is damaged, or in another unit: it counts as not stated."""
        for name, (least, most) in POSSIBLE.items():
            if not least <= (getattr(self, name) or 0) <= most:
                object.__setattr__(self, name, None)


def check_size(samples: int, lines: int, *, frames: int = 1) -> None:
    """Refuses what no scanner makes, before any memory or time is spent on it."""
    if frames > MAX_FRAMES:
        raise ValueError(f"the file promises {frames:,} frames; the limit is {MAX_FRAMES:,}")
    if min(samples, lines) < MIN_SIDE or samples * lines > MAX_FRAME_SAMPLES:
        raise ValueError(
            f"a frame of {samples} samples by {lines} lines is outside the limits (at least "
            f"{MIN_SIDE} each way, at most {MAX_FRAME_SAMPLES:,} in all): is the layout right?"
        )


def depth_step_mm(sampling_mhz: float, sound_speed_m_s: float = SOFT_TISSUE_M_S) -> float:
    """The spacing of samples: sound goes there and back."""
    return sound_speed_m_s / sampling_mhz / 2000


def frequency_of(
    stated_mhz: float | None, cycles_per_sample: float | None, sample_mm: float | None
) -> float | None:
    """The probe's frequency in MHz: as stated, unless RF shows that it cannot be so high."""
    if not (cycles_per_sample and sample_mm):
        return stated_mhz
    heard_mhz = cycles_per_sample * depth_step_mm(1) / sample_mm
    return stated_mhz if stated_mhz and stated_mhz < MAX_DOWNSHIFT * heard_mhz else heard_mhz


def stated_spacing(*spacing_mm: float) -> tuple[float | None, ...]:
    """Spacings from a format that writes 1 where it does not know."""
    return tuple(mm if 0 < mm < np.inf and abs(mm - 1) > 1e-6 else None for mm in spacing_mm)


def oscillation(samples: NDArray[Any]) -> float:
    """How far the autocorrelation down the lines swings below zero.

    RF is anticorrelated half a period on, and scores 0.4 to 0.9. Noise, pictures, and RF read
    across its lines score near 0.
    """
    some = samples[:, :: max(1, samples.shape[1] // 32)].astype(np.float64)
    some = np.nan_to_num(some, posinf=0, neginf=0)
    some -= np.median(some, axis=0)
    some = np.sign(some) * np.sqrt(np.abs(some))  # Or the transmit pulse would drown the rest.
    some -= some.mean(axis=0)
    lags = range(1, min(25, len(some) // 4))
    lowest = min(float(np.vdot(some[lag:], some[:-lag])) for lag in lags)
    return max(0, -lowest / (float(np.vdot(some, some)) or 1))


def identify(image: NDArray[Any], signal: Signal | None = None) -> tuple[Signal, bool]:
    """For a frame that does not describe itself: its signal, and whether each row is a line.

    RF shows which way is down by oscillating that way, or failing that by being longer that way.
    Anything else is taken to be upright.
    """
    if np.iscomplexobj(image):
        return "iq", False
    if signal not in (None, "rf"):
        return signal or "rf", False
    down, across = oscillation(image), oscillation(image.T)
    if max(down, across) > max(MIN_OSCILLATION, 1.5 * min(down, across)):
        return "rf", across > down
    if signal == "rf" or max(down, across) > MIN_OSCILLATION:
        return "rf", image.shape[1] > image.shape[0]
    if image.dtype == np.uint8:
        return "brightness", False
    raise ValueError(
        "the samples do not oscillate as RF does: set `signal` to rf, envelope or brightness"
    )


def to_grey(picture: NDArray[Any]) -> NDArray[Any]:
    """[y, x, channel] to brightness. In a scanner's false colours it is the strongest channel."""
    if picture.shape[2] == 1:
        return picture[..., 0]
    red, green, blue = (picture[..., channel].astype(np.int32) for channel in range(3))
    bright = np.maximum(np.maximum(red, green), blue)
    tint = bright - np.minimum(np.minimum(red, green), blue)
    lit = np.count_nonzero(bright > 30)
    flow = np.count_nonzero((tint > 80) & (green < bright - 20))
    if flow > lit / 100 and np.count_nonzero((bright > 30) & (tint < 16)) > lit / 2:
        raise ValueError("the picture has colour Doppler drawn over it: export plain B-mode")
    return bright.astype(picture.dtype)
