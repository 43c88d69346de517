"""The Gabor-CNN's picture: smoothed, equalised, and filtered by a bank of Gabor kernels."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

KERNEL_SIDE = 9
CYCLES_PER_PIXEL = 0.3
OCTAVES = 2.5
ORIENTATIONS_DEG = (-45, -22.5, 0, 22.5, 45)
SIGMA_PX = (
    math.sqrt(math.log(2) / 2) / math.pi * (2**OCTAVES + 1) / (2**OCTAVES - 1) / CYCLES_PER_PIXEL
)
GAIN = 3
"""Magnitudes times this fill a byte: white, with no texture, gives 62."""

Grey = NDArray[np.uint8]
Floats = NDArray[np.float32]


def equalise(grey: Grey) -> Grey:
    """Smooths the edges, then flattens the histogram."""
    return np.asarray(cv2.equalizeHist(cv2.GaussianBlur(grey, (3, 3), 0)))


def magnitudes(grey: Grey) -> Floats:
    """Orientations x rows x columns, as `skimage.filters.gabor` gives them with 9x9 kernels.

    A round envelope makes each kernel a row times a column, and the kernel at -θ differs from
    that at θ only in the sign of the column's imaginary part: four real filters serve both.
    """
    picture = grey.astype(np.float32)
    bank = np.empty((len(ORIENTATIONS_DEG), *grey.shape), np.float32)
    for index, degrees in enumerate(ORIENTATIONS_DEG):
        if degrees < 0:
            continue
        across, down = _factors(degrees)
        rr, ir = (_filter(picture, part, down[0]) for part in across)
        if degrees == 0:
            cv2.magnitude(rr, ir, bank[index])
            continue
        ri, ii = (_filter(picture, part, down[1]) for part in across)
        cv2.magnitude(rr - ii, ir + ri, bank[index])
        cv2.magnitude(rr + ii, ir - ri, bank[ORIENTATIONS_DEG.index(-degrees)])
    return bank


def as_bytes(bank: Floats) -> Grey:
    rows = cv2.convertScaleAbs(bank.reshape(len(bank), -1), alpha=GAIN)
    return np.asarray(rows, np.uint8).reshape(bank.shape)


def _filter(picture: Floats, across: Floats, down: Floats) -> Floats:
    return np.asarray(cv2.sepFilter2D(picture, -1, across, down, borderType=cv2.BORDER_REFLECT))


@cache
def _factors(degrees: float) -> list[Floats]:
    """The kernel's row and its column, each as its real and imaginary parts."""
    offsets = np.arange(KERNEL_SIDE) - KERNEL_SIDE // 2
    envelope = np.exp(-0.5 * (offsets / SIGMA_PX) ** 2) / (SIGMA_PX * math.sqrt(2 * math.pi))
    turn = math.radians(degrees)
    phases = (
        2 * math.pi * CYCLES_PER_PIXEL * share * offsets
        for share in (math.cos(turn), math.sin(turn))
    )
    return [(envelope * [np.cos(phase), np.sin(phase)]).astype(np.float32) for phase in phases]
