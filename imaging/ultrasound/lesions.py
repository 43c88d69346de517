"""Outlines echo-poor lesions, in skin that has been flattened by its surface.

Each cell is compared with healthy skin at the same depth under the surface. That allows for
attenuation and the scanner's gain, and leaves the fat and the noise floor with nothing to show.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import Floats, Mask
from dermaflow.imaging.ultrasound.grid import Levels, flatten, mean_above, mean_below, step_down
from dermaflow.imaging.ultrasound.healthy import Healthy
from dermaflow.imaging.ultrasound.surface import Surface

SEED_DB = 6.0
"""A lesion is at least this much darker than healthy dermis."""
MIN_EVIDENCE = 0.5
"""Area times darkness beyond `SEED_DB`, in dB mm^2."""
MIN_WIDTH_MM = 0.8
MIN_THICKNESS_MM = 0.15
FOLLICLE_MM = 0.4
"""Anything narrower is cut off a lesion's outline."""
EDGE_AT = 0.42
"""Where between dermis and lesion the edge lies. Below a half, as bright echoes spread."""
HINT_DB = 3.5
"""Smoothed speckle seldom strays further."""
STEP_MM = 0.15
FLOOR_DB = 5.0
"""A floor is a rise of this much, from `STEP_MM` over it to `STEP_MM` under it."""
FLOOR_IN_FAT_DB = 8.0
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

    def is_thin(self, levels: Levels) -> bool:
        return bool((self.floor - self.top).max() < levels.rows(0.35))


def find_outlines(levels: Levels, surface: Surface) -> tuple[list[Outline], Healthy]:
    rows = min(len(levels.db) - int(surface.rows.min()), levels.rows(MAX_DEPTH_MM))
    flat = flatten(levels.db, surface.rows, rows)
    calm = cast(Floats, cv2.blur(flat, (levels.columns(0.33) | 1, levels.rows(0.08) | 1)))
    depth = np.arange(rows, dtype=np.float32)[:, None]
    in_frame = len(levels.db) - surface.rows
    calm[depth >= in_frame] = np.nan
    healthy = Healthy.first_guess(calm[:, surface.touching], levels)
    seeds = _seeds(calm, healthy, surface, levels)
    if not seeds:
        return [], healthy

    # Behind a lesion the dermis is brighter or darker than it should be, so look again beside it.
    clear = surface.touching & ~seeds[0].any(axis=0)
    if clear.sum() >= levels.columns(2):
        healthy = Healthy.beside_lesion(calm[:, clear], levels)
        seeds = _seeds(calm, healthy, surface, levels)
    # A raised lesion lifts the surface and leaves the fat where it was.
    base = healthy.base + _bulge(surface, clear, levels)
    fat_db, fat_beside_db = (
        cast(Floats, healthy.drop_db * np.clip((depth - at) / levels.rows(0.2) + 0.5, 0, 1))
        for at in (base, healthy.base)
    )
    fine = cv2.GaussianBlur(flat, (0, 0), 0.07 / levels.column_mm, sigmaY=0.025 / levels.row_mm)
    missing = cast(Floats, healthy.db[:, None] + fat_beside_db - fat_db - fine)
    missing[:, ~surface.touching] = 0
    deficit = _Deficit(
        missing,
        cast(Floats, fine),
        fat_db,
        np.minimum(base, in_frame),
        np.minimum(in_frame, rows),
        levels,
    )

    outlines: list[Outline] = []
    for seed in seeds:
        known = any(_accounts_for(outline, seed, levels) for outline in outlines)
        if not known and (outline := deficit.outline(seed)):
            outlines.append(outline)
    return outlines, healthy


def _accounts_for(outline: Outline, seed: Mask, levels: Levels) -> bool:
    """Whether the seed is more of this lesion, or could be its shadow."""
    rows = int(outline.floor.max()) if outline.is_thin(levels) else len(seed)
    return bool(2 * seed[:rows, outline.columns].sum() > seed.sum())


def _seeds(calm: Floats, healthy: Healthy, surface: Surface, levels: Levels) -> list[Mask]:
    """Dark patches in the dermis: the larger ones first, and of those the topmost."""
    dermis = calm[: healthy.base]
    dark = (healthy.db[: healthy.base, None] - dermis > SEED_DB) & surface.touching
    # Lobes of fat reach up into the lower dermis. Unlike them, a lesion has dermis under it.
    lower = int(0.6 * healthy.base) if healthy.drop_db else healthy.base
    if dark[lower:].any():
        steady = mean_below(np.nan_to_num(dermis[lower:]), levels.rows(0.15))
        brightest_under = np.maximum.accumulate(steady[::-1], axis=0)[::-1]
        dark[lower:] &= brightest_under - dermis[lower:] > SEED_DB
    dark = _opened(dark, levels.rows(0.1), levels.columns(0.7 * MIN_WIDTH_MM))
    if not dark.any():
        return []
    whole = np.zeros(calm.shape, np.uint8)
    whole[: healthy.base] = dark
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(whole, ltype=cv2.CV_16U)
    order = sorted(range(1, count), key=lambda label: boxes[label, cv2.CC_STAT_TOP])
    largest = boxes[1:, cv2.CC_STAT_AREA].max()
    order.sort(key=lambda label: boxes[label, cv2.CC_STAT_AREA] < largest / 3)
    return [labels == label for label in order]


def _bulge(surface: Surface, clear: Mask, levels: Levels) -> Floats:
    """How many rows the surface stands above the curve of the skin on both sides."""
    beside = np.flatnonzero(clear)
    bulge = np.zeros(len(clear), np.float32)
    if len(beside) >= max(levels.columns(2), 3):
        over = np.setdiff1d(np.arange(beside[0], beside[-1]), beside, assume_unique=True)
        curve = np.polyfit(beside, surface.rows[beside], 2)
        bulge[over] = np.maximum(np.polyval(curve, over) - surface.rows[over], 0)
    return bulge


@dataclass(frozen=True)
class _Deficit:
    db: Floats
    """How much darker each cell is than healthy skin would be there."""
    level_db: Floats
    fat_db: Floats
    """How much darker healthy skin would be there for being fat."""
    base: Floats
    """The row in each column at which the dermis ends, and `end` that at which the frame does."""
    end: Floats
    levels: Levels

    def outline(self, seed: Mask) -> Outline | None:
        """Spreads a seed to where the level is about half way back to that of its surroundings."""
        levels = self.levels
        dark = _opened(self._dark(seed), levels.rows(0.05), levels.columns(FOLLICLE_MM))
        _, labels = cv2.connectedComponents(dark.view(np.uint8), connectivity=4, ltype=cv2.CV_16U)
        votes = np.bincount(labels[seed & dark])
        if not votes.any():
            return None
        region = labels == votes.argmax()
        columns = np.flatnonzero(region.any(axis=0))
        tops = region[:, columns].argmax(axis=0).astype(np.float32)
        floors = (len(region) - region[::-1, columns].argmax(axis=0)).astype(np.float32)

        # Speckle and crossing follicles make patches that are both small and faint.
        area_mm2 = np.count_nonzero(region) * levels.row_mm * levels.column_mm
        if (
            len(columns) * levels.column_mm < MIN_WIDTH_MM
            or (floors - tops).max() * levels.row_mm < MIN_THICKNESS_MM
            or (area_mm2 < 1 and (self.db[region].mean() - SEED_DB) * area_mm2 < MIN_EVIDENCE)
        ):
            return None
        if self._shows_floor(columns, floors):
            return Outline(int(columns[0]), tops, floors, True)
        return Outline(int(columns[0]), tops, np.clip(self.base[columns], tops, floors), False)

    def _dark(self, seed: Mask) -> Mask:
        """Thresholds by the seed's contrast, and near its floor by the contrast across that."""
        heights = seed.sum(axis=0)
        tallest = np.flatnonzero(heights >= 0.8 * heights.max())
        middle = int(tallest[len(tallest) // 2])
        top = int(seed[:, middle].argmax())
        floor, fall_db, inside_db, behind_db = self._floor_under(top, middle)
        threshold = EDGE_AT * (float(np.median(self.db[seed])) - self.fat_db)
        depth = np.arange(len(self.db))[:, None]
        if fall_db <= FLOOR_DB:  # Further down, a lesion cannot be told from its shadow.
            last = np.minimum(self.base, floor) if fall_db > HINT_DB else self.base
            return (self.db > np.maximum(threshold, HINT_DB)) & (depth < last)
        at_floor = behind_db + EDGE_AT * (inside_db - behind_db)
        nearness = np.interp(depth, [(top + floor) / 2, floor], [0, 1]).astype(np.float32)
        threshold += nearness * (at_floor - threshold[floor, middle])
        return self.db > np.maximum(threshold, HINT_DB)

    def _floor_under(self, top: int, column: int) -> tuple[int, float, float, float]:
        """Where the deficit falls most: the row, the fall, and the deficit over and under it."""
        span, half = self.levels.rows(STEP_MM), self.levels.columns(0.25)
        core = self.db[:, max(column - half, 0) : column + half + 1].mean(axis=1, keepdims=True)
        over, under = mean_above(core, span)[:, 0], mean_below(core, span)[:, 0]
        fall = over - under - step_down(self.fat_db[:, column, None], span)[:, 0]
        ended = np.append(under[top:] < 2, True)
        first = min(top + span, len(fall) - 1)
        last = max(top + int(ended.argmax()) + span, first + 1)
        floor, blur = first + int(fall[first:last].argmax()), self.levels.rows(0.04)
        return (
            floor,
            fall[floor],
            over[max(floor - blur, 0)],
            under[min(floor + blur, len(fall) - 1)],
        )

    def _shows_floor(self, columns: NDArray[np.intp], floors: Floats) -> bool:
        """Whether echoes come back, inside the frame, under the lesion's deepest part."""
        span = self.levels.rows(STEP_MM)
        if (floors >= self.end[columns] - span / 2).any():
            return False
        deepest = floors >= floors.max() - self.levels.rows(0.1)
        columns, floors = columns[deepest], floors[deepest]
        rises = step_down(self.level_db[:, columns], span)
        rise = rises[floors.astype(int), np.arange(len(columns))].mean()
        return bool(rise > (FLOOR_IN_FAT_DB if (floors > self.base[columns]).any() else FLOOR_DB))


def _opened(mask: Mask, rows: int, columns: int) -> Mask:
    """What is left when everything thinner than `rows` or narrower than `columns` is removed."""
    kernel = np.ones((rows | 1, columns | 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel, borderValue=0).view(bool)
