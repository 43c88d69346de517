"""The coarse grid on which skin is measured, and filters that run down its columns."""

from dataclasses import dataclass
from typing import Self, cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dermaflow.imaging.ultrasound.echoes import Floats, Grey

ROW_MM = 0.016
COLUMN_MM = 0.066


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


def running_median(values: Floats, count: int) -> Floats:
    windows = sliding_window_view(np.pad(values, count // 2, "edge"), count)
    return np.sort(windows, axis=1)[:, count // 2]
