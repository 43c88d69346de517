"""RF, IQ or envelope samples to a brightness picture."""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import Floats, Grey, Signal

RANGE_DB = 60.0
GUARD_SAMPLES = 48
"""Padding that keeps the transmit pulse from wrapping round to the end of its line."""
DB_PER_NEPER = 20 / np.log(10)


def envelope(rf: NDArray[Any], *, band_pass: bool = True) -> tuple[Floats, float]:
    """The magnitude of the analytic signal, and the echoes' centre in cycles per sample.

    The band is centred on the echoes themselves: tissue absorbs the high frequencies, so they
    may lie at half of the frequency that was sent.
    """
    count = len(rf)
    size = 32 * cv2.getOptimalDFTSize(-(-(count + GUARD_SAMPLES) // 32))
    lines = np.empty((rf.shape[1], size), np.float32)
    lines[:, :count] = cv2.transpose(rf)
    lines[:, count:] = lines[:, :count].mean(axis=1, keepdims=True)

    # OpenCV packs a real row's spectrum as DC, then real and imaginary pairs, then Nyquist.
    packed = cv2.dft(lines, flags=cv2.DFT_ROWS, dst=lines)
    packed[:, 0] = packed[:, -1] = 0
    spectrum = packed[:, 1:-1].view(np.complex64)
    frequencies = np.arange(1, size // 2) / size
    centre = _centre(spectrum, frequencies)
    if band_pass:
        # The band must also close before Nyquist, or bright echoes would streak down their lines.
        outside = np.maximum((np.abs(frequencies / centre - 1) - 0.45) / 0.4, 10 * frequencies - 4)
        taper = np.clip(outside, 0, 1)
        packed[:, 1:-1] *= np.repeat(np.cos(taper * np.pi / 2) ** 2, 2).astype(np.float32)

    inverse = cv2.DFT_ROWS | cv2.DFT_INVERSE | cv2.DFT_SCALE
    in_phase = cv2.dft(packed, flags=inverse)
    spectrum *= np.complex64(-1j)
    quadrature = cv2.dft(packed, flags=inverse, dst=packed)
    magnitude = cv2.magnitude(in_phase, quadrature, in_phase)
    return cast(Floats, magnitude[:, :count].T), centre


def _centre(spectrum: NDArray[np.complex64], frequencies: NDArray[np.float64]) -> float:
    """The centroid of the spectrum's upper 10 dB, deaf to drift below 1% of the sampling rate."""
    power = np.square(np.abs(spectrum[:: max(1, len(spectrum) // 24)]), dtype=np.float64).sum(0)
    power[frequencies < 0.01] = 0
    power = np.convolve(power, np.ones(1 + 2 * (len(power) // 64)), "same")
    weights = np.maximum(power - power.max() / 10, 0)
    return float(weights @ frequencies / weights.sum()) if weights.any() else 0.25


def compress(amplitude: Floats, range_db: float = RANGE_DB, gain_db: float = 0) -> Grey:
    """Log compression, with white at the brightest echoes and `gain_db` more at the bottom."""
    # `envelope` leaves each line contiguous, and bytes are cheaper to turn upright than floats.
    nepers = np.maximum(amplitude.T, np.float32(1e-20), order="C")
    np.log(nepers, out=nepers)
    if gain_db:
        nepers += np.linspace(0, gain_db / DB_PER_NEPER, len(amplitude), dtype=np.float32)
    some = nepers[::7, ::3].ravel()
    rank = len(some) - 1 - len(some) // 2000
    white = max(float(np.partition(some, rank)[rank]), -30.0)
    scale = 255 * DB_PER_NEPER / range_db
    grey = cv2.addWeighted(nepers, scale, nepers, 0, 255 - white * scale, dtype=cv2.CV_8U)
    return cast(Grey, cv2.transpose(grey))


def resized(pixels: Grey, size: tuple[int, int]) -> Grey:
    """To a width and height. Each axis may shrink or grow, and speckle aliases unless averaged."""
    least = min(size[0], pixels.shape[1]), min(size[1], pixels.shape[0])
    return cast(Grey, cv2.resize(cv2.resize(pixels, least, interpolation=cv2.INTER_AREA), size))


def to_bmode(
    samples: NDArray[Any],
    signal: Signal = "rf",
    *,
    range_db: float = RANGE_DB,
    gain_db: float = 0,
    band_pass: bool = True,
) -> tuple[Grey, float | None]:
    """The picture of any kind of signal and, for RF, the echoes' centre in cycles per sample."""
    if signal == "brightness":
        if samples.dtype == np.uint8:
            return samples, None
        stretched = np.empty(samples.shape, np.uint8)
        cv2.normalize(samples, stretched, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return stretched, None
    if signal == "rf":
        amplitude, centre = envelope(samples, band_pass=band_pass)
        return compress(amplitude, range_db, gain_db), centre
    return compress(np.abs(samples).astype(np.float32), range_db, gain_db), None
