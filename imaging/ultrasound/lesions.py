"""Outlines and measures echo-poor lesions, in skin that has been flattened by its surface."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from dermaflow.imaging.ultrasound.echoes import Floats, Mask
from dermaflow.imaging.ultrasound.surface import Levels, Surface, flatten, step_down

SEED_DB = 7.0
MIN_WIDTH_MM = 0.55
MIN_THICKNESS_MM = 0.1
ENTRY_MM = 0.12
FLOOR_DB = 5.0
MAX_DEPTH_MM = 10.0


@dataclass(frozen=True)
class Outline:
    """A lesion's top and floor in each of its columns, in rows under the surface."""

    first: int
    top: Floats
    floor: Floats
    floor_seen: bool

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.top))


def find_outlines(levels: Levels, surface: Surface) -> list[Outline]:
    rows = min(len(levels.db) - int(np.median(surface.rows)), levels.rows(MAX_DEPTH_MM))
    flat = flatten(levels.db, surface.rows, rows)
    calm = cast(Floats, cv2.blur(flat, (levels.columns(0.33) | 1, levels.rows(0.08) | 1)))
    ranked = np.sort(calm[:, surface.touching], axis=1)
    healthy = ranked[:, int(0.8 * ranked.shape[1])] - 1.5
    base = _dermis_base(healthy, levels)
    seeds = (healthy[:, None] - calm > SEED_DB) & surface.touching
    seeds[int(0.7 * base) :] = False
    seeds = _opened(seeds, levels.rows(MIN_THICKNESS_MM), levels.columns(MIN_WIDTH_MM))
    if not seeds.any():
        return []
    clear = ~seeds.any(axis=0) & surface.touching
    if clear.sum() >= levels.columns(1):
        healthy = np.median(calm[:, clear], axis=1)
    count, labels = cv2.connectedComponents(seeds.view(np.uint8))
    outlines: list[Outline] = []
    for label in range(1, count):
        seed = labels == label
        if not any(seed[:, outline.columns].any() for outline in outlines):
            outlines.extend(_grow(seed, flat, healthy, levels))
    return outlines


def _dermis_base(healthy: Floats, levels: Levels) -> int:
    first = min(levels.rows(0.5), len(healthy) - 1)
    drop = -step_down(healthy[:, None], levels.rows(0.2))[first:, 0]
    return first + int(drop.argmax())


def _grow(seed: Mask, flat: Floats, healthy: Floats, levels: Levels) -> list[Outline]:
    fine = cv2.GaussianBlur(flat, (0, 0), 0.07 / levels.column_mm, sigmaY=0.025 / levels.row_mm)
    deficit = healthy[:, None] - fine
    contrast = float(np.median(deficit[seed]))
    dark = _opened(deficit > max(contrast * 0.45, 4), levels.rows(0.05), levels.columns(0.4))
    _, labels = cv2.connectedComponents(dark.view(np.uint8), connectivity=4)
    votes = np.bincount(labels[seed & dark])
    if not votes.any():
        return []
    region = labels == votes.argmax()
    columns = np.flatnonzero(region.any(axis=0))
    inside = region[:, columns]
    top = inside.argmax(axis=0).astype(np.float32)
    floor = (len(inside) - inside[::-1].argmax(axis=0)).astype(np.float32)
    rise = step_down(flat, levels.rows(0.12))[np.minimum(floor.astype(int), len(flat) - 1), columns]
    deepest = floor >= np.quantile(floor, 0.7)
    return [Outline(int(columns[0]), top, floor, bool(rise[deepest].mean() > FLOOR_DB))]


def _opened(mask: Mask, rows: int, columns: int) -> Mask:
    kernel = np.ones((rows | 1, columns | 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)
