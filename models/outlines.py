"""From the finder's map of log-odds to separate lesions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.field import Field
from dermaflow.models.framing import Region

Box = tuple[int, int, int, int]

MOST_LESIONS = 8
LEAST_AREA = 0.001
"""Of the frame."""
SURE = 0.8
"""A region besides the main one is a lesion only if its mean probability is this or more."""
LEAST_STRIP = 0.5
"""Of the frame's shorter side."""
NEAR_PEAK = 2
"""In log-odds, below the highest in the frame."""
OFF_CENTRE = 0.15
"""Of the frame's shorter side. A peak nearer the centre is often part of a wide, faint lesion."""


@dataclass(frozen=True)
class Outline:
    box: Box
    points: tuple[tuple[int, int], ...]
    confidence: float

    def moved(self, right: int, down: int) -> "Outline":
        x0, y0, x1, y1 = self.box
        points = tuple((x + right, y + down) for x, y in self.points)
        return replace(self, box=(x0 + right, y0 + down, x1 + right, y1 + down), points=points)

    def touches(self, other: "Outline") -> bool:
        starts, ends = np.maximum(self.box, other.box)[:2], np.minimum(self.box, other.box)[2:]
        return bool((starts < ends).all())

    def share_on_edge(self, field: Field) -> float:
        """How much of it is the edge of the frame or its ring, and not the lesion's own border."""
        x0, y0, x1, y1 = self.box
        return field.share_on_edge(self.points or ((x0, y0), (x1, y0), (x1, y1), (x0, y1)))


def trace(odds: NDArray[np.float32], width: int, height: int) -> list[Outline]:
    """The lesions in a frame of `width` by `height`, the largest first."""
    fine = cv2.resize(odds, None, fx=4, fy=4)
    contours, _ = cv2.findContours(
        (fine > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    scale = np.array([width / fine.shape[1], height / fine.shape[0]])
    outlines: list[Outline] = []
    for contour in sorted(contours, key=cv2.contourArea, reverse=True):
        if cv2.contourArea(contour) < LEAST_AREA * fine.size:
            break
        x, y, across, down = cv2.boundingRect(contour)
        inside = np.zeros((down, across), np.uint8)
        cv2.drawContours(inside, [contour], 0, (1,), cv2.FILLED, offset=(-x, -y))
        confidence = float(
            np.mean(1 / (1 + np.exp(-fine[y : y + down, x : x + across][inside > 0])))
        )
        if outlines and confidence < SURE:
            continue
        corners = cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0]
        points = ((corners + 0.5) * scale).astype(int).tolist()
        x0, y0 = np.floor((x, y) * scale).astype(int).tolist()
        x1, y1 = np.ceil((x + across, y + down) * scale).astype(int).tolist()
        box = x0, y0, min(x1, width), min(y1, height)
        outlines.append(Outline(box, tuple(map(tuple, points)), confidence))
    return outlines


def likeliest_place(odds: NDArray[np.float32], width: int, height: int) -> Region:
    """Where to look when nothing is outlined: the middle, unless the odds peak off centre."""
    if peaks := trace(odds - odds.max() + NEAR_PEAK, width, height):
        x0, y0, x1, y1 = box = peaks[0].box
        offset = max(abs(x0 + x1 - width), abs(y0 + y1 - height)) / 2
        if offset > OFF_CENTRE * min(width, height):
            return box
    half = 0.35 * min(width, height)
    return width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half


def strips_beside(outlines: Sequence[Outline], width: int, height: int) -> list[Box]:
    """The parts of the frame, widest first, that hold none of `outlines` and have room for more."""
    boxes = np.array([outline.box for outline in outlines])
    (x0, y0), (x1, y1) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
    gap = min(width, height) // 20
    strips = {
        (0, 0, x0 - gap, height): x0 - gap,
        (x1 + gap, 0, width, height): width - x1 - gap,
        (0, 0, width, y0 - gap): y0 - gap,
        (0, y1 + gap, width, height): height - y1 - gap,
    }
    roomy = [strip for strip in strips if strips[strip] >= LEAST_STRIP * min(width, height)]
    return sorted(roomy, key=strips.__getitem__, reverse=True)
