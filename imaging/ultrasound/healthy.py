"""What healthy skin looks like in one frame, at each depth under the surface."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dermaflow.imaging.ultrasound.echoes import Floats
from dermaflow.imaging.ultrasound.grid import Levels, mean_below, step_down

MIN_DERMIS_MM = 0.5
MIN_DROP_DB = 3.5
AGE_BAND_MM = 0.4
AGE_BAND_DB = 4.0
"""Old or sun-damaged skin has a darker band under its epidermis, for which this is allowed."""


@dataclass(frozen=True)
class Healthy:
    db: Floats
    """The level in each row."""
    base: int
    """The row at which the dermis ends."""
    drop_db: float
    """From dermis to fat, or 0 if no fat is in view."""

    @classmethod
    def first_guess(cls, flat: Floats, levels: Levels) -> Self:
        """From the brightest columns of each row, as a lesion may fill most of the frame."""
        bright, brightest = _row_quantiles(flat, 0.8, 0.95)
        return cls._of(np.maximum(bright - 1.5, brightest - 3.5), levels)

    @classmethod
    def beside_lesion(cls, flat: Floats, levels: Levels) -> Self:
        return cls._of(_row_quantiles(flat, 0.6)[0], levels)

    @classmethod
    def _of(cls, db: Floats, levels: Levels) -> Self:
        _fill_dark_band(db, levels)
        span, first = levels.rows(0.2), levels.rows(MIN_DERMIS_MM)
        if len(db) > span:  # The entry echo is no measure of what dermis should give.
            np.minimum(db[:span], db[span : 2 * span].max() + 2, out=db[:span])
        drops = -step_down(db[:, None], span)[first:, 0]
        if len(drops) > 2 * span:
            # Attenuation lowers the level at every depth. The fat lowers it at one.
            drops -= max(float(np.median(drops[: levels.rows(1.5)])), 0)
            if drops.max() > MIN_DROP_DB:
                onset = int(np.argmax(drops > 0.7 * drops.max()))
                steepest = onset + int(drops[onset : onset + span].argmax())
                return cls(db, first + steepest, float(drops[steepest]))
        return cls(db, len(db), 0)


def _row_quantiles(flat: Floats, *quantiles: float) -> list[Floats]:
    """NaN marks cells below the frame. Rows that are nearly all so repeat the row above."""
    ranked = np.sort(flat, axis=1)
    counts = np.count_nonzero(~np.isnan(flat), axis=1)
    rows = np.minimum(np.arange(len(flat)), max(np.sum(counts > counts[0] / 8) - 1, 0))
    return [ranked[rows, (quantile * counts[rows]).astype(int)] for quantile in quantiles]


def _fill_dark_band(db: Floats, levels: Levels) -> None:
    """Dermis does not brighten with depth: a dark layer on top of it is a lesion, however wide."""
    upper, band = db[: levels.rows(3)], levels.rows(AGE_BAND_MM)
    steady = mean_below(upper[:, None], levels.rows(0.2))[:, 0]
    expected = np.maximum.accumulate(steady[::-1])[::-1]
    expected[:band] -= AGE_BAND_DB
    dark = expected - upper > 2
    if dark[band // 2 : band + band // 2].any():
        start = band // 2 + int(dark[band // 2 :].argmax())
        end = start + int(np.append(dark[start:], False).argmin())
        np.maximum(upper[:end], expected[:end], out=upper[:end])
