"""Outlines echo-poor lesions, in skin that has been flattened by its surface.

Each cell is compared with healthy skin at the same depth under the surface. That allows for
attenuation and the scanner's gain, and leaves the fat and the noise floor with nothing to show.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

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
FLOOR_DB = 5.0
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
    fine = cv2.GaussianBlur(flat, (0, 0), 0.07 / levels.column_mm, sigmaY=0.025 / levels.row_mm)
    # A raised lesion lifts the surface and leaves the fat where it was.
    base = healthy.base + _bulge(surface, clear, levels)
    span = levels.rows(0.2)
    fat_db = healthy.drop_db * np.clip((depth - base) / span + 0.5, 0, 1)
    beside_db = healthy.drop_db * np.clip((depth - healthy.base) / span + 0.5, 0, 1)
    deficit = cast(Floats, healthy.db[:, None] + beside_db - fat_db - fine)
    deficit[:, ~surface.touching] = 0

    outlines: list[Outline] = []
    for seed in seeds:
        if not any(2 * seed[:, outline.columns].sum() > seed.sum() for outline in outlines):
            outline = _grow(seed, deficit, fat_db, np.minimum(base, in_frame), in_frame, levels)
            outlines += [outline] if outline else []
    return outlines, healthy


def _seeds(calm: Floats, healthy: Healthy, surface: Surface, levels: Levels) -> list[Mask]:
    """Dark patches in the dermis, topmost first."""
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


def _grow(
    seed: Mask, deficit: Floats, fat_db: Floats, base: Floats, in_frame: Floats, levels: Levels
) -> Outline | None:
    """Spreads a seed to where the level is about half way back to that of its surroundings."""
    contrast = float(np.median(deficit[seed]))
    heights = seed.sum(axis=0)
    tallest = np.flatnonzero(heights >= 0.8 * heights.max())
    middle = int(tallest[len(tallest) // 2])
    core = slice(max(middle - levels.columns(0.25), 0), middle + levels.columns(0.25) + 1)
    start = int(seed[:, middle].argmax())

    # Down the core, the floor is where the deficit falls most. A shadow may remain under it.
    profile = deficit[:, core].mean(axis=1, keepdims=True)
    span = levels.rows(0.15)
    over, under = mean_above(profile, span)[:, 0], mean_below(profile, span)[:, 0]
    ended = np.flatnonzero(under[start:] < 2)
    first = min(start + span, len(under) - 1)
    last = max(start + int(ended[0]) + span if len(ended) else len(under), first + 1)
    fall = over - under - step_down(fat_db[:, middle, None], span)[:, 0]
    floor = first + int(fall[first:last].argmax())
    threshold = EDGE_AT * (contrast - fat_db)
    if fall[floor] > FLOOR_DB:
        behind = float(under[min(floor + levels.rows(0.04), len(under) - 1)])
        near_floor = np.interp(np.arange(len(profile)), [(start + floor) / 2, floor], [0, 1])
        local = behind + EDGE_AT * (over[max(floor - levels.rows(0.04), 0)] - behind)
        threshold += near_floor[:, None] * (local - threshold[floor, middle])
    dark = deficit > np.maximum(threshold, 3.5)
    if fall[floor] <= FLOOR_DB:  # Further down, a lesion cannot be told from its shadow.
        dark &= np.arange(len(dark))[:, None] < (
            np.minimum(base, floor) if fall[floor] > 3 else base
        )
    dark = _opened(dark, levels.rows(0.05), levels.columns(FOLLICLE_MM))

    _, labels = cv2.connectedComponents(dark.view(np.uint8), connectivity=4, ltype=cv2.CV_16U)
    votes = np.bincount(labels[seed & dark])
    if not votes.any():
        return None
    region = labels == votes.argmax()
    columns = np.flatnonzero(region.any(axis=0))
    tops = region[:, columns].argmax(axis=0).astype(np.float32)
    floors = (len(region) - region[::-1, columns].argmax(axis=0)).astype(np.float32)
    # Speckle and crossing follicles make patches that are both small and faint.
    area_mm2 = region.sum() * levels.row_mm * levels.column_mm
    evidence = (deficit[region].mean() - SEED_DB) * area_mm2
    if (
        len(columns) * levels.column_mm < MIN_WIDTH_MM
        or (floors - tops).max() * levels.row_mm < MIN_THICKNESS_MM
        or (evidence < MIN_EVIDENCE and area_mm2 < 1)
    ):
        return None

    # The floor is seen if echoes come back under its deepest part.
    deepest = floors >= floors.max() - levels.rows(0.1)
    rise = -step_down(deficit + fat_db, span)[
        np.minimum(floors, len(region) - 1).astype(int), columns
    ]
    in_fat = (floors > base[columns])[deepest].any()
    seen = rise[deepest].mean() > (FLOOR_IN_FAT_DB if in_fat else FLOOR_DB)
    if seen and (floors < np.minimum(in_frame[columns], len(region)) - span / 2).all():
        return Outline(int(columns[0]), tops, floors, True)
    return Outline(int(columns[0]), tops, np.clip(base[columns], tops, floors), False)


def _opened(mask: Mask, rows: int, columns: int) -> Mask:
    """What is left when everything thinner than `rows` or narrower than `columns` is removed."""
    kernel = np.ones((rows | 1, columns | 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel, borderValue=0).view(bool)
