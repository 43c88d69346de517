"""Where the lit field of a frame ends: at a dermatoscope's ring, a black bar or a cover."""

from collections.abc import Sequence
from functools import cached_property, reduce

import cv2
import numpy as np
from numpy.typing import NDArray

_BLACK = 32
_MOST_FLARE = 64
"""Stray light, or a video's limited range, can lift a ring from black to this level."""
_NOISE = 8
_EDGE_GRID = 128
"""Cells along the frame's shorter side."""
_NEAR_FRAME, _NEAR_SHADOW = 2, 6
"""In cells. A shadow fades in, so an outline stops further short of it."""


def find_shadow(rgb: NDArray[np.uint8], width: int, height: int) -> NDArray[np.bool_]:
    """A grid of the black that touches the frame's edge. A black lesion has skin around it."""
    glance = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_NEAREST)
    levels = cv2.medianBlur(reduce(cv2.max, cv2.split(glance)), 3)
    darker = cv2.calcHist([levels], [0], None, [256], [0, 256]).cumsum()
    skin = int(np.searchsorted(darker, 0.98 * levels.size))
    ceiling = min(_BLACK, skin / 5)  # Lower for dark skin.
    corners = int(levels[[0, 0, -1, -1], [0, -1, 0, -1]].max())
    if corners < min(_MOST_FLARE, skin / 3):
        ceiling = max(ceiling, corners + _NOISE)
    black = np.ones((height + 2, width + 2), np.uint8)
    black[1:-1, 1:-1] = levels < ceiling
    cv2.floodFill(black, None, (0, 0), 2)
    return np.asarray(black[1:-1, 1:-1] == 2)


class Field:
    """One frame's. Its edge is found once, and only if a lesion is measured against it."""

    def __init__(self, rgb: NDArray[np.uint8]) -> None:
        self._rgb = rgb
        self.height, self.width = rgb.shape[:2]

    def share_on_edge(self, corners: Sequence[tuple[int, int]]) -> float:
        """How much of a polygon's border is the edge of the frame or its ring, or lies beyond."""
        grid = np.array(self._edge.shape[::-1])
        cells = np.minimum(np.array(corners) * grid // (self.width, self.height), grid - 1)
        drawn = np.zeros(self._edge.shape, np.uint8)
        cv2.polylines(drawn, [cells.astype(np.int32)], True, (1,))
        return float(self._edge[drawn > 0].mean())

    @cached_property
    def _edge(self) -> NDArray[np.bool_]:
        scale = _EDGE_GRID / min(self.width, self.height)
        grid = (min(round(side * scale), 4 * _EDGE_GRID) for side in (self.width, self.height))
        edge = find_shadow(self._rgb, *grid)
        if edge.any():
            edge = cv2.distanceTransform((~edge).astype(np.uint8), cv2.DIST_L2, 3) <= _NEAR_SHADOW
        edge[:_NEAR_FRAME] = edge[-_NEAR_FRAME:] = True
        edge[:, :_NEAR_FRAME] = edge[:, -_NEAR_FRAME:] = True
        return edge
