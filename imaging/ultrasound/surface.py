"""Finds the skin's surface under the probe's membrane and the water or gel."""

from dataclasses import dataclass
from typing import Self, cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import Floats, Grey

ROW_MM = 0.016
COLUMN_MM = 0.066
PATH_STEP = 4
"""Columns that are averaged for each step of the search."""
MAX_SLOPE = 0.8
ECHO_DB = 12.0
"""An echo that stands this far above the water counts in full."""
TISSUE_DB = 6.0
MAX_MEMBRANES = 3
MIN_CONTACT = 0.5


@dataclass(frozen=True)
class Levels:
    """A scan in decibels, averaged onto a grid of about the size of its speckle."""

    db: Floats
    row_mm: float
    column_mm: float

    @classmethod
    def of(
        cls, pixels: Grey, sample_mm: float, line_mm: float, range_db: float, gain_db: float
    ) -> Self:
        samples, lines = pixels.shape
        rows = max(samples // max(1, round(ROW_MM / sample_mm)), 8)
        columns = max(lines // max(1, round(COLUMN_MM / line_mm)), 8)
        db = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
        db *= range_db / 255
        db -= np.linspace(0, gain_db, rows, dtype=np.float32)[:, None]
        return cls(db, sample_mm * samples / rows, line_mm * lines / columns)

    def rows(self, mm: float) -> int:
        return max(1, round(mm / self.row_mm))

    def columns(self, mm: float) -> int:
        return max(1, round(mm / self.column_mm))


@dataclass(frozen=True)
class Surface:
    rows: Floats
    """Where the skin begins in each column."""
    touching: NDArray[np.bool_]
    """Columns in which sound enters the skin."""
    water_db: float


def find_surface(levels: Levels) -> Surface | None:
    """The topmost continuous echo with tissue under it, or None if the probe touches nothing."""
    rows, columns = levels.db.shape
    steps = max(columns // PATH_STEP, 2)
    coarse = cast(Floats, cv2.resize(levels.db, (steps, rows), interpolation=cv2.INTER_AREA))
    calm = cv2.blur(coarse, (3, levels.rows(0.1)))
    water_db = float(np.sort(calm[: rows // 2], axis=None)[calm.size // 50])

    # Echoes saturate, so a bright membrane has no advantage, and of equal edges the top one wins.
    echo = np.clip((coarse - water_db - 3) / ECHO_DB, 0, 1)
    edges = mean_below(echo, levels.rows(0.06)) - mean_above(echo, levels.rows(0.1))
    edges += step_down(coarse, levels.rows(0.06)) / 100
    edges -= np.arange(rows, dtype=np.float32)[:, None] * (0.12 * levels.row_mm)
    reach = max(1, round(MAX_SLOPE * levels.column_mm * columns / steps / levels.row_mm))
    body = mean_below(np.minimum(coarse - water_db, 2 * TISSUE_DB), levels.rows(0.15))
    gap = levels.rows(0.12)
    for _ in range(MAX_MEMBRANES + 1):
        path = best_path(edges, reach, 0.5 / reach**2)
        under = body[np.minimum(path + gap, rows - 1), np.arange(steps)]
        if np.mean(under > TISSUE_DB) > 0.2:
            return _refine(levels, path, water_db)
        edges[np.arange(rows)[:, None] < path + gap] = -2
    return None


def _refine(levels: Levels, path: NDArray[np.intp], water_db: float) -> Surface | None:
    """Moves the path to where each column's entry echo rises, and checks that it does rise."""
    rows, columns = levels.db.shape
    centres = (np.arange(len(path)) + 0.5) * columns / len(path) - 0.5
    rough = np.interp(np.arange(columns), centres, path).astype(np.float32)
    margin = levels.rows(0.1)
    band = cv2.blur(flatten(levels.db, rough - 2 * margin, 4 * margin), (3, 1))
    above = band[:margin].mean(axis=0)
    entry = band[margin:].max(axis=0)
    risen = band[margin:] > np.maximum(entry - 12, (entry + above) / 2)
    found = (rough - margin + risen.argmax(axis=0)).astype(np.float32)
    smooth = cv2.GaussianBlur(cv2.medianBlur(found[None], 5), (0, 0), 1.5)[0]
    touching = cv2.blur((entry - above)[None], (levels.columns(0.5), 1))[0] > 1.5 * TISSUE_DB
    if touching.mean() < MIN_CONTACT:
        return None
    return Surface(np.clip(smooth, 0, rows - 1).astype(np.float32), touching, water_db)


def best_path(score: Floats, reach: int, stiffness: float) -> NDArray[np.intp]:
    """The row in each column that collects the most, less `stiffness` times each move squared."""
    rows, columns = score.shape
    moves = np.arange(-reach, reach + 1)
    cost = (stiffness * moves**2).astype(np.float32)
    totals = np.full((columns, rows + 2 * reach), -np.inf, np.float32)
    inner = totals[:, reach:-reach]
    inner[:] = score.T
    shifted = sliding_window_view(totals, rows, axis=1)
    for column in range(1, columns):
        inner[column] += (shifted[column - 1] - cost[:, None]).max(axis=0)
    path = [int(inner[-1].argmax())]
    for column in range(columns - 2, -1, -1):
        path.append(path[-1] - reach + int((shifted[column, :, path[-1]] - cost).argmax()))
    return np.array(path[::-1])


def flatten(image: Floats, top: Floats, rows: int) -> Floats:
    """`rows` rows of each column, starting at its `top`. The image's edge is repeated."""
    y = np.arange(rows, dtype=np.float32)[:, None] + top
    x = np.tile(np.arange(len(top), dtype=np.float32), (rows, 1))
    return cast(Floats, cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def mean_below(image: Floats, rows: int) -> Floats:
    """The mean of each row and the `rows - 1` under it."""
    return cast(Floats, cv2.blur(image, (1, rows), anchor=(0, 0), borderType=cv2.BORDER_REPLICATE))


def mean_above(image: Floats, rows: int) -> Floats:
    """The mean of the `rows` rows over each row."""
    means = cv2.blur(image, (1, rows), anchor=(0, rows - 1), borderType=cv2.BORDER_REPLICATE)
    return np.concatenate([image[:1], means[:-1]], dtype=np.float32)


def step_down(image: Floats, rows: int) -> Floats:
    """How much brighter it is just under each row's top edge than just over it."""
    return mean_below(image, rows) - mean_above(image, rows)
