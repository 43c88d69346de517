"""From the finder's map of log-odds to separate lesions."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

MOST_LESIONS = 8
LEAST_AREA = 0.001
"""Of the frame."""
SURE = 0.8
"""A region besides the main one is a lesion only if its mean probability is this or more."""


@dataclass(frozen=True)
class Outline:
    box: tuple[int, int, int, int]
    points: tuple[tuple[int, int], ...]
    confidence: float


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
