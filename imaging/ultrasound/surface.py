"""Finds the skin's surface under the probe's membrane and the water or gel."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dermaflow.imaging.ultrasound.echoes import Floats, Mask
from dermaflow.imaging.ultrasound.grid import (
    Levels,
    flatten,
    mean_below,
    running_median,
    step_down,
)

PATH_STEP = 4
"""Columns that are averaged for each step of the search."""
MAX_SLOPE = 0.8
SEARCH_MM = 12.0
ECHO_DB = 6.0
"""What stands this far above the water is an echo."""
MAX_MEMBRANES = 3
MIN_CONTACT = 0.4


@dataclass(frozen=True)
class Surface:
    rows: Floats
    """Where the skin begins in each column."""
    touching: Mask
    """Columns in which sound enters the skin."""
    water_db: float


def find_surface(levels: Levels) -> Surface | None:
    """The topmost continuous echo with tissue under it, or None if the probe touches nothing."""
    rows, columns = levels.db.shape
    steps = max(columns // PATH_STEP, 2)
    db = cast(Floats, cv2.resize(levels.db, (steps, rows), interpolation=cv2.INTER_AREA))
    db = db[: levels.rows(SEARCH_MM)]
    calm = np.sort(cv2.blur(db, (3, levels.rows(0.1))), axis=None)
    water_db = float(calm[min(len(calm) // 50, steps * levels.rows(0.05))])
    tissue_db = float(calm[-min(len(calm) // 8, steps * levels.rows(0.3))])
    if tissue_db < water_db + 2 * ECHO_DB:
        return None

    # Echoes saturate, so a bright membrane has no advantage.
    silence_db = max(water_db + ECHO_DB / 2, tissue_db - 24)
    echo = np.clip((db - silence_db) / (tissue_db - 3 - silence_db), 0, 1)
    edge = step_down(echo, levels.rows(0.06))
    over_water = mean_below(db, levels.rows(0.03)) - max(water_db + ECHO_DB, tissue_db - 36)
    depth = np.arange(len(db), dtype=np.float32)[:, None]
    reach = max(1, round(MAX_SLOPE * levels.column_mm * columns / steps / levels.row_mm))

    # Peel off each continuous echo with water under it: a membrane, or a membrane's own echo.
    peeled = np.zeros(db.shape, bool)
    for _ in range(MAX_MEMBRANES):
        topmost = np.where(peeled, -2, edge - depth * (0.25 * levels.row_mm))
        path = best_path(topmost, reach, 3 / reach**2)
        under = flatten(over_water, path + 1, levels.rows(0.35))
        wet = cv2.dilate(under, np.ones((1, 3), np.uint8)) < 0  # Dark dermis has stray echoes.
        if wet.any(axis=0).mean() < 0.85:
            break
        peeled |= depth <= path + np.median(wet.argmax(axis=0))

    # Gel is seldom as clear as water: judge it just above the first solid echo of each column.
    solid = (mean_below(echo, levels.rows(0.1)) > 0.7) & ~peeled
    gel = flatten(
        over_water, solid.argmax(axis=0).astype(np.float32) - levels.rows(0.3), levels.rows(0.2)
    )
    over_water -= np.clip(np.median(gel) + ECHO_DB, 0, ECHO_DB)
    score = edge + _skin_bonus(db, echo, edge, over_water, levels) - depth * (0.12 * levels.row_mm)
    score[peeled] = -0.5
    for _ in range(MAX_MEMBRANES):
        path = best_path(score, reach, 1 / reach**2)
        if surface := _refine(levels, path, water_db, tissue_db):
            return surface
        score[depth <= path + levels.rows(0.1)] = -0.5  # A band of the probe's own ringing.
    return None


def _skin_bonus(
    db: Floats, echo: Floats, edge: Floats, over_water: Floats, levels: Levels
) -> Floats:
    """What tells the skin's surface from other edges, such as a lesion's floor."""
    thin, thick = levels.rows(0.06), levels.rows(0.14)

    def throughout(image: Floats) -> Floats:
        return cast(Floats, cv2.erode(image, np.ones((thick, 1), np.uint8), anchor=(0, 0)))

    def shifted(image: Floats, down: int) -> Floats:
        return np.take(image, np.arange(len(image)) + down, axis=0, mode="clip")

    # An entry echo outshines the tissue under it.
    outshines = np.clip((mean_below(db, thin) - shifted(mean_below(db, thick), thick)) / 6, 0, 1)
    entry = edge * outshines * shifted(throughout(mean_below(echo, thin)), thin)
    # An ulcer has no entry echo, but even faint tissue is more than water.
    faint = cast(Floats, np.clip(over_water / 4, 0, 1))
    tissue = throughout(faint)
    first_tissue = 0.4 * step_down(faint, thin) * tissue - 0.8 * shifted(tissue, -thick - thin)
    return cast(Floats, entry + first_tissue + step_down(db, thin) / 200)


def _refine(levels: Levels, path: Floats, water_db: float, tissue_db: float) -> Surface | None:
    """Moves the path to where each column's echo rises, and checks that it rises out of water."""
    rows, columns = levels.db.shape
    centres = (np.arange(len(path)) + 0.5) * columns / len(path) - 0.5
    rough = np.interp(np.arange(columns), centres, running_median(path, 5)).astype(np.float32)
    margin = levels.rows(0.1)
    band = cast(Floats, cv2.blur(flatten(levels.db, rough - 2 * margin, 5 * margin), (3, 1)))
    above = band[: 2 * margin].min(axis=0)
    entry = band[margin : 4 * margin].max(axis=0)
    calm = mean_below(band, margin)
    # The receiver's depth gain lifts the noise, so water is also judged by the water just above.
    denser_db = np.quantile(calm[4 * margin], 0.9) - np.median(calm[: margin + 1].min(axis=0))
    if (
        np.median(entry) < tissue_db - 20
        or np.median(above) > max(tissue_db - 14, water_db + ECHO_DB / 2)
        or denser_db < ECHO_DB
    ):
        return None
    # Running medians pass over bubbles and hairs.
    risen = band[margin : 4 * margin] > np.maximum(entry - 12, (entry + above) / 2)
    shift = running_median(risen.argmax(axis=0).astype(np.float32), levels.columns(0.9) | 1)
    smooth = cv2.GaussianBlur((rough - margin + shift)[None], (0, 0), 1.5)[0]
    lit = calm[margin : 3 * margin].max(axis=0) - above
    touching = running_median(lit, levels.columns(1) | 1) > 1.5 * ECHO_DB
    if touching.mean() < MIN_CONTACT:
        return None
    return Surface(np.clip(smooth, 0, rows - 1).astype(np.float32), touching, water_db)


def best_path(score: Floats, reach: int, stiffness: float) -> Floats:
    """The row in each column that collects the most, less `stiffness` times each move squared."""
    rows, columns = score.shape
    cost = (stiffness * np.arange(-reach, reach + 1) ** 2).astype(np.float32)
    totals = np.full((columns, rows + 2 * reach), -np.inf, np.float32)
    inner = totals[:, reach:-reach]
    inner[:] = score.T
    shifted = sliding_window_view(totals, rows, axis=1)
    costs = np.repeat(cost[:, None], rows, axis=1)
    for total, before in zip(inner[1:], shifted, strict=False):
        total += np.maximum.reduce(before - costs)
    path = [int(inner[-1].argmax())]
    for column in range(columns - 2, -1, -1):
        path.append(path[-1] - reach + int((shifted[column, :, path[-1]] - cost).argmax()))
    return np.array(path[::-1], np.float32)
