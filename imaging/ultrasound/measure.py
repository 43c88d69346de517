"""From a B-mode picture of skin to its surface and its lesions, in millimetres."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import Grey
from dermaflow.imaging.ultrasound.grid import Levels, flatten
from dermaflow.imaging.ultrasound.healthy import Healthy
from dermaflow.imaging.ultrasound.lesions import Outline, find_outlines
from dermaflow.imaging.ultrasound.surface import ECHO_DB, Surface, find_surface

MIN_FREQUENCY_MHZ = 18.0
MAX_SAMPLE_MM = 0.05
MIN_REACH_MM = 0.6
MIN_SIGNAL_DB = 12.0
MAX_DERMIS_MM = 5.0
UNDER_DERMIS_DB = 10.0
"""Within `MAX_DERMIS_MM` of the surface, skin shows its fat, or fades by this much."""
PICTURE_RANGE_DB = 60.0
"""Taken for a picture that the scanner compressed. It scales contrasts, and no length."""
NOMINAL_WIDTH_MM = 12.0
"""Sizes the filters where the spacing of the lines is unknown. No width is then reported."""


@dataclass(frozen=True)
class Measurement:
    depth_mm: float
    thickness_mm: float
    width_mm: float | None
    floor_seen: bool
    sides_seen: bool
    caliper: tuple[int, int, int]
    """Line, first sample, last sample."""


@dataclass(frozen=True)
class Section:
    """What one frame shows of the skin."""

    surface: NDArray[np.int32]
    """Points of line and sample."""
    lesions: list[Measurement]
    """Thickest first."""
    mask: Grey
    """255 inside lesions, on a coarser grid that covers the whole frame."""
    doubt: str | None
    """Why a lesion could have been missed, or mistaken."""
    is_skin: bool = True
    """False if the tissue lacks the layers of skin. It then has no lesions."""


def why_not_measurable(sample_mm: float | None, frequency_mhz: float | None) -> str | None:
    """None for a high-frequency scan of known scale."""
    if frequency_mhz is not None and frequency_mhz < MIN_FREQUENCY_MHZ:
        return (
            f"{frequency_mhz:.3g} MHz is not a high-frequency skin scan "
            f"({MIN_FREQUENCY_MHZ:g} MHz or more)"
        )
    if sample_mm is None:
        return "the spacing of the samples is unknown (set sampling_mhz or sample_mm)"
    if sample_mm > MAX_SAMPLE_MM:
        return f"samples {sample_mm:.2g} mm apart are too coarse for a high-frequency skin scan"
    if frequency_mhz is None:
        return "the probe's frequency is unknown (set frequency_mhz)"
    return None


def measure(
    pixels: Grey,
    sample_mm: float,
    line_mm: float | None,
    range_db: float | None = None,
    gain_db: float = 0,
) -> Section | None:
    """None if the probe is not on skin."""
    samples, lines = pixels.shape
    pitch_mm = line_mm or NOMINAL_WIDTH_MM / lines
    levels = Levels.of(pixels, sample_mm, pitch_mm, range_db or PICTURE_RANGE_DB, gain_db)
    surface = find_surface(levels)
    if surface is None:
        return None
    outlines, healthy = find_outlines(levels, surface)
    if (
        not outlines
        and healthy.db[levels.rows(0.3) :].max(initial=-99) < surface.water_db + ECHO_DB
    ):
        return None

    rows, columns = levels.db.shape
    scale = np.array([lines / columns, samples / rows])
    points = (np.column_stack([np.arange(columns) + 0.5, surface.rows]) * scale).astype(np.int32)
    mask = np.zeros((rows, columns), np.uint8)
    if _lacks_layers(healthy, surface, levels):
        reason = f"the tissue is one bright layer for {MAX_DERMIS_MM:g} mm, unlike skin"
        return Section(points, [], mask, reason, is_skin=False)
    for outline in outlines:
        under = np.arange(rows, dtype=np.float32)[:, None] + 0.5 - surface.rows[outline.columns]
        mask[:, outline.columns][(under >= outline.top) & (under < outline.floor)] = 255
    lesions = [_caliper(each, surface, levels, scale, line_mm is not None) for each in outlines]
    lesions.sort(key=lambda lesion: -lesion.thickness_mm)
    doubt = _doubt(surface, healthy, levels)
    if any(_could_be_water(outline, surface, levels) for outline in outlines):
        doubt = "a thin echo-free layer may be water under the membrane: lift the probe a little"
    return Section(points, lesions, mask, doubt)


def _caliper(
    outline: Outline, surface: Surface, levels: Levels, scale: NDArray[np.float64], scaled: bool
) -> Measurement:
    heights = outline.floor - outline.top
    thickest = np.flatnonzero(heights == heights.max())
    at = int(thickest[len(thickest) // 2])
    column = outline.first + at
    top, floor = (surface.rows[column] + [outline.top[at], outline.floor[at]]) * scale[1]
    beside = np.pad(surface.touching, 1)
    return Measurement(
        depth_mm=round(float(outline.top.min()) * levels.row_mm, 2),
        thickness_mm=round(float(heights[at]) * levels.row_mm, 2),
        width_mm=round(len(heights) * levels.column_mm, 2) if scaled else None,
        floor_seen=outline.floor_seen,
        sides_seen=bool(beside[outline.first] and beside[outline.columns.stop + 1]),
        caliper=(int((column + 0.5) * scale[0]), round(top), round(floor)),
    )


def _lacks_layers(healthy: Healthy, surface: Surface, levels: Levels) -> bool:
    """Skin is bright dermis over darker fat. A shallow frame cannot show that it is not."""
    top, deepest = levels.rows(MIN_REACH_MM), levels.rows(MAX_DERMIS_MM)
    if surface.rows.max() + deepest > len(levels.db) or top < healthy.base < deepest:
        return False
    dermis_db = np.median(healthy.db[top : 2 * top])
    return bool(np.quantile(healthy.db[top:deepest], 0.1) > dermis_db - UNDER_DERMIS_DB)


def _could_be_water(outline: Outline, surface: Surface, levels: Levels) -> bool:
    """A membrane that touches the skin in places can be taken for its surface."""
    if not outline.is_thin(levels) or outline.top.min() > levels.rows(0.12):
        return False
    middle = surface.rows[outline.columns] + (outline.top + outline.floor) / 2
    inside = flatten(levels.db[:, outline.columns], middle, 1)
    return bool(np.quantile(inside, 0.25) < surface.water_db + ECHO_DB)


def _doubt(surface: Surface, healthy: Healthy, levels: Levels) -> str | None:
    if (contact := surface.touching.mean()) < 0.9:
        return f"the probe touches the skin along only {contact:.0%} of the scan"
    reach = levels.rows(MIN_REACH_MM)
    if surface.rows.max() + reach > len(levels.db):
        return "too little of the dermis is in the frame: bring the probe closer"
    if healthy.db[reach - 1] < surface.water_db + MIN_SIGNAL_DB:
        return "the dermis is too dark to judge: it is in shadow, or a lesion fills the frame"
    return None
