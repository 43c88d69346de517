"""sRGB (IEC 61966-2-1) and XYZ. Colours lie along the last axis, and white has Y = 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]

LINEAR_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
).T
XYZ_TO_LINEAR = np.linalg.inv(LINEAR_TO_XYZ)
D65_WHITE = LINEAR_TO_XYZ.sum(axis=0)


def decode(levels: ArrayLike) -> Floats:
    """Linear light from levels of 0 to 255, which need not be whole."""
    value = np.asarray(levels) / 255
    linear: Floats = np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
    return linear


def encode(linear: Floats) -> Floats:
    """Unrounded levels of 0 to 255 from linear light, which is clipped to that range."""
    linear = linear.clip(0, 1)
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_xyz(levels: ArrayLike) -> Floats:
    return np.asarray(decode(levels) @ LINEAR_TO_XYZ)


def from_xyz(xyz: Floats) -> Pixels:
    return encode(xyz @ XYZ_TO_LINEAR).round().astype(np.uint8)
