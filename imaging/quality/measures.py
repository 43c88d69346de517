"""What the quality gate measures. Nothing here depends on the frame's resolution."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.field import find_shadow

Rgb = NDArray[np.uint8]

VIEW_SIZE = (320, 256)
_GLANCE = 64
_CLIPPED = 245
_MIDDLE_GREY = 128
_OCTAVES = 4
_TILES = 4
_SECOND_DIFFERENCES = np.array(
    [
        [[0, 0, 0], [1, -2, 1], [0, 0, 0]],
        [[0, 1, 0], [0, -2, 0], [0, 1, 0]],
        [[1, 0, 0], [0, -2, 0], [0, 0, 1]],
        [[0, 0, 1], [0, -2, 0], [1, 0, 0]],
    ],
    np.float32,
)


@dataclass(frozen=True)
class Measures:
    view: Rgb
    """The middle of the lit part of the frame, lying on its long side, at `VIEW_SIZE`."""
    brightness: float
    """The level, out of 255, that the brightest tenth of the view reaches in any channel."""
    colour: float
    """The mean distance of the view's pixels from grey, in levels."""
    contrast: float
    """The mean strength of millimetre-sized detail, in levels."""
    glare: float
    """The share of the view's middle that is burnt out to white."""
    overexposed: float
    """The share of the view's middle where red and green are both at the top of their range."""
    covered: float
    """The share of the frame's middle that is under a black shadow reaching in from the edge."""


def measure(rgb: Rgb) -> Measures:
    shadow = find_shadow(rgb, _GLANCE, _GLANCE)
    view = _shrink(_lit_part(rgb, shadow))

    red, green, blue = cv2.split(view)
    highest, lowest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    coarse = _middle(cv2.resize(green, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA), 0.7)
    return Measures(
        view=view,
        brightness=_percentile(highest[::8, ::8], 90),
        colour=cv2.mean(cv2.subtract(highest, lowest))[0],
        contrast=float(np.abs(cv2.Laplacian(coarse, cv2.CV_32F)).mean()),
        glare=_clipped(lowest),
        overexposed=_clipped(cv2.min(red, green)),
        covered=float(_middle(shadow, 0.4).mean()),
    )


def thumbnail(view: Rgb) -> Rgb:
    return _halve(view)


def detail(view: Rgb) -> NDArray[np.float32]:
    """The logarithm of how much detail there is, by octave, for judging focus.

    Defocus takes the finest octaves away, and a moving hand does so along one direction. Tiles
    are ranked so that a sharp ruler or rim does not speak for a blurred lesion.
    """
    green = view[..., 1].astype(np.float32)
    green *= _MIDDLE_GREY / np.clip(green.mean(), 16, _MIDDLE_GREY)  # Or dark skin seems blurred.
    octaves = []
    for _ in range(_OCTAVES):
        by_direction = [
            cv2.resize(
                np.abs(cv2.filter2D(green, -1, kernel)),
                (_TILES, _TILES),
                None,
                0,
                0,
                cv2.INTER_AREA,
            )
            for kernel in _SECOND_DIFFERENCES
        ]
        octaves.append(by_direction)
        green = np.asarray(cv2.pyrDown(green), np.float32)
    tiles = np.sort(np.log(np.array(octaves) + 0.05), axis=1)[:, [0, 1, 3]]
    middle = tiles[..., 1:-1, 1:-1].mean(axis=(2, 3))
    ranked = np.sort(tiles.reshape(_OCTAVES, 3, -1), axis=2)[..., [4, 8, 12, 15]]
    return np.concatenate([middle.ravel(), ranked.ravel()]).astype(np.float32)


def _lit_part(rgb: Rgb, shadow: NDArray[np.bool_]) -> Rgb:
    """Without black borders, and no longer than 4:3."""
    x, y, width, height = cv2.boundingRect((~shadow).astype(np.uint8))
    if min(width, height) >= _GLANCE // 4:
        rows, columns = rgb.shape[:2]
        top, left = y * rows // _GLANCE, x * columns // _GLANCE
        bottom, right = (y + height) * rows // _GLANCE, (x + width) * columns // _GLANCE
        rgb = rgb[top : bottom + 1, left : right + 1]
    longest = min(rgb.shape[:2]) * 4 // 3
    top, left = (max(0, side - longest) // 2 for side in rgb.shape[:2])
    return rgb[top : top + longest, left : left + longest]


def _shrink(rgb: Rgb) -> Rgb:
    """Halving is the only averaging that OpenCV does quickly, so end on a halving as well."""
    upright = rgb.shape[0] > rgb.shape[1]
    while min(rgb.shape[:2]) >= 3 * VIEW_SIZE[1]:
        rgb = _halve(rgb)
    double = [2 * side for side in (VIEW_SIZE[::-1] if upright else VIEW_SIZE)]
    view = _halve(np.asarray(cv2.resize(rgb, double)))
    return np.asarray(cv2.transpose(view)) if upright else view


def _halve(rgb: Rgb) -> Rgb:
    height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
    even = rgb[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))


def _clipped(levels: NDArray[Any]) -> float:
    middle = _middle(levels, 0.7)
    return int(np.count_nonzero(middle >= _CLIPPED)) / middle.size


def _percentile(levels: NDArray[Any], percent: float) -> float:
    """NumPy's own takes several times as long on so few values."""
    ranked = np.sort(levels, axis=None, kind="stable")
    below, fraction = divmod(percent / 100 * (levels.size - 1), 1)
    low, high = ranked[int(below) : int(below) + 2].tolist()
    return float(low + fraction * (high - low))


def _middle(image: NDArray[Any], share: float) -> NDArray[Any]:
    top, left = (round(side * (1 - share) / 2) for side in image.shape)
    return image[top:-top, left:-left]
