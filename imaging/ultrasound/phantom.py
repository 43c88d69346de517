"""A cross-section of skin with lesions of known shape, for the simulator to scan.

Lengths are in millimetres: x across from the middle of the scan, z down from the probe. Echo
levels are in decibels relative to the dermis, and attenuation is one-way, in dB/cm/MHz.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from dermaflow.imaging.ultrasound.echoes import Floats, Mask


@dataclass(frozen=True)
class Tumour:
    """An echo-poor lesion that follows the curve of the skin."""

    centre_mm: float = 0.3
    width_mm: float = 4.5
    depth_mm: float = 0.1
    thickness_mm: float = 0.9
    level_db: float = -18
    attenuation: float = 0.6
    widest_at: float = 0.3
    """0 for a bowl that hangs from the epidermis, 0.5 for an ellipse."""
    raised_mm: float = 0
    """How far it lifts the surface."""
    lobes: float = 0.06
    phase: float = 0

    def bounds(self, x: Floats) -> tuple[Floats, Floats]:
        """Depths of its top and floor under the surface. They are equal beside the lesion."""
        across = (x - self.centre_mm) / (self.width_mm / 2)
        height = np.sqrt(np.maximum(1 - across**2, 0)) * self.thickness_mm
        waist = self.depth_mm + self.widest_at * self.thickness_mm
        lobed = 1 - self.lobes * (1 + np.sin(7 * across + self.phase))
        return waist - self.widest_at * height, waist + (1 - self.widest_at) * height * lobed

    def lift(self, x: Floats) -> Floats:
        across = np.clip((x - self.centre_mm) / (0.6 * self.width_mm), -1, 1)
        return cast(Floats, self.raised_mm * (1 - across**2) ** 2)

    def off_centre(self, fraction: float) -> Self:
        """The section `fraction` of the way from the lesion's middle to its end."""
        scale = float(np.sqrt(max(1 - fraction**2, 1e-6)))
        return replace(
            self,
            width_mm=self.width_mm * scale,
            thickness_mm=self.thickness_mm * scale,
            raised_mm=self.raised_mm * scale,
            depth_mm=self.depth_mm + self.widest_at * self.thickness_mm * (1 - scale),
        )


@dataclass(frozen=True)
class Skin:
    """Water, then epidermis, dermis with follicles, and fat with septa."""

    surface_mm: float = 0.7
    tilt: float = 0.015
    curvature_per_mm: float = 0.008
    ripple_mm: float = 0.015
    epidermis_mm: float = 0.08
    epidermis_db: float = 10
    dermis_mm: float = 1.7
    band_db: float = 0
    """The darker band under the epidermis of old or sun-damaged skin."""
    undulation_mm: float = 0.08
    mottle_db: float = 1.2
    attenuation: float = 0.9
    fat_db: float = -14
    follicles: int = 2
    follicle_mm: float = 0.18
    bubbles: int = 0
    tumours: tuple[Tumour, ...] = ()
    seed: int = 0
    """Places the ripples, mottle, follicles and septa."""

    def surface(self, x: Floats) -> Floats:
        curve = self.surface_mm + self.tilt * x + self.curvature_per_mm * x**2 / 2
        return cast(Floats, curve + self.ripple_mm * self._wave(x, 1.5, 0) - self._lift(x))

    def lesion_mask(self, z: Floats, x: Floats) -> Mask:
        """The truth, on the grid of depths `z` and positions `x`."""
        under = z[:, None] - self.surface(x)
        mask = np.zeros(under.shape, bool)
        for tumour in self.tumours:
            mask |= _between(under, *tumour.bounds(x))
        return mask

    def tissue(self, z: Floats, x: Floats) -> tuple[Floats, Floats]:
        """The echo level and the attenuation at each point of the grid."""
        under = z[:, None] - self.surface(x)
        base = self.dermis_mm + self.undulation_mm * self._wave(x, 3, 1) + self._lift(x)
        mottle = np.outer(self._wave(z, 0.5, 2), self._wave(x, 1.4, 3))
        mottle += np.outer(self._wave(z, 0.5, 4), self._wave(x, 1.4, 5))
        level = mottle * np.float32(self.mottle_db / np.sqrt(2))
        attenuation = np.full(level.shape, self.attenuation, np.float32)

        np.add(level, self.band_db, out=level, where=under < self.epidermis_mm + 0.25)
        fat = under > base
        np.add(level, self.fat_db, out=level, where=fat)
        attenuation[fat] *= 0.6
        rng = np.random.default_rng(self.seed)
        for key in range(6, 9):
            septum = base + rng.uniform(0.2, 1.6) + 0.25 * self._wave(x, 6, key)
            thickness = 0.04 * self._wave(x, 4, key + 3)
            level[fat & _between(under, septum, septum + thickness)] = self.fat_db / 4
        for _ in range(self.follicles):
            mouth, lean = rng.uniform(x[0], x[-1]), rng.uniform(-0.9, 0.9)
            near = slice(*np.searchsorted(x, [mouth - 2.5, mouth + 2.5]))
            shaft = np.abs(x[near] - mouth - lean * under[:, near]) < self.follicle_mm / 2
            level[:, near][shaft & (under[:, near] < 0.85 * self.dermis_mm)] = -12
        level[under < self.epidermis_mm] = self.epidermis_db
        for tumour in self.tumours:
            inside = _between(under, *tumour.bounds(x))
            level[inside] = tumour.level_db + mottle[inside]
            attenuation[inside] = tumour.attenuation
        water = under < 0
        level[water] = -120
        attenuation[water] = 0.1
        for at in rng.integers(len(x), size=self.bubbles):
            bubble = np.abs(under[:, at] + rng.uniform(0.05, 0.5)) < 0.015
            level[bubble, at : at + 2] = 6
        return level, attenuation

    def _lift(self, x: Floats) -> Floats:
        return sum((tumour.lift(x) for tumour in self.tumours), np.zeros_like(x))

    def _wave(self, at: Floats, length_mm: float, key: int) -> Floats:
        """A smooth random function with unit variance and features of about `length_mm`."""
        rng = np.random.default_rng((self.seed, key))
        turns = np.outer(at, rng.uniform(0.4, 1.6, 4) / length_mm) + rng.random(4)
        wave: Floats = (np.sin(2 * np.pi * turns).sum(axis=1) / np.sqrt(2)).astype(np.float32)
        return wave


def _between(under: Floats, top: Floats, floor: Floats) -> Mask:
    return (under >= top) & (under < floor)
