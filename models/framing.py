"""How a frame becomes a network's input. Training and serving both use these functions."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.models.card import InputKind

Picture = NDArray[np.uint8]
Region = tuple[float, float, float, float]
"""x0, y0, x1, y1."""

ALIASING_RATIO = 1.4
"""Shrinking by more than this in one step would alias."""


def network_input(kind: InputKind, pixels: Picture, enhanced: Picture | None) -> list[Picture]:
    """The pictures whose channels a classifier reads, in order."""
    if kind == "rgb":
        return [pixels]
    if enhanced is None:
        raise ValueError("this model reads SAVE, and needs the enhanced picture too")
    return [enhanced] if kind == "save" else [pixels, enhanced]


def resize(picture: Picture, width: int, height: int) -> Picture:
    """Resizes with anti-aliasing, in a time that hardly depends on the picture's size.

    Area averaging is fast only by a factor of two, so sample at a multiple and then halve.
    """
    ratio = max(picture.shape[1] / width, picture.shape[0] / height)
    halvings = (ratio > ALIASING_RATIO) + (ratio > 4)
    resized = cv2.resize(picture, (width << halvings, height << halvings))
    for _ in range(halvings):
        resized = cv2.resize(resized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cast(Picture, resized)


def surround(box: Region, width: int, height: int, margin: float, least: float) -> Region:
    """The part of a frame that the classifier sees: a square about `box`, moved to lie inside.

    Its side is `margin` times the box's longer side, and at least `least` of the frame's shorter.
    """
    x0, y0, x1, y1 = box
    side = max(margin * max(x1 - x0, y1 - y0), least * min(width, height))
    # Where the frame cuts the square short, stretch it no more than a 4:3 picture would be.
    side = min(side, max(4 / 3 * min(width, height), x1 - x0, y1 - y0))
    across, down = min(side, width), min(side, height)
    left = min(max((x0 + x1 - across) / 2, 0), width - across)
    top = min(max((y0 + y1 - down) / 2, 0), height - down)
    return left, top, left + across, top + down


def crop(picture: Picture, region: Region) -> Picture:
    x0, y0, x1, y1 = map(round, region)
    return picture[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]


def extent(mask: Picture) -> Region:
    """The box about everything that is set in `mask`."""
    x, y, width, height = cv2.boundingRect(mask)
    return x, y, x + width, y + height
