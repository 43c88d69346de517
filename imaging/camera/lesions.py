"""Paints lesions on skin, as a dermatoscope shows them. They look plausible, and no more.

A picture is built from maps of absorbers, whose densities add (Beer-Lambert), under a few
scatterers such as keratin, which cover what lies below.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Field = NDArray[Any]
"""A map of float32."""

PIXELS_PER_MM = 40

# Optical density in R, G and B of one unit of each absorber.
_ABSORBERS = np.array(
    [
        [0.56, 0.86, 1.12],  # Melanin near the surface is brown.
        [0.10, 0.80, 0.62],  # Blood.
        [0.95, 0.78, 0.55],  # Melanin deep in the dermis is slate blue.
    ],
    np.float32,
)
_BARE_SKIN = np.array([236, 212, 214], np.float32)
_SKIN_MELANIN = (0.14, 0.36, 0.08, 0.8, 0.22, 0.55, 1.1)
"""Visited in turn. Its length shares no factor with the number of kinds, so all pairs occur."""


class Skin:
    """A patch of skin with a lesion in its middle, in the course of being painted."""

    def __init__(self, width: int, height: int, tone: float, rng: np.random.Generator) -> None:
        self.shape = (height, width)
        self.rng = rng
        self.centre = np.array([width, height]) / 2
        self.radius = min(width, height) * rng.uniform(0.2, 0.29)
        self.mesh = self.network(0.21, thinness=1.8)
        mottle = 0.06 * self.noise(1.6) + 0.04 * self.noise(0.3) + 0.12 * self.mesh
        self.melanin: Field = tone * (1 + mottle / (1 + tone))
        self.blood: Field = 0.1 + 0.014 * self.noise(2) + 0.012 * self.noise(0.25)
        self.deep = np.full(self.shape, 0.16 * tone, np.float32)
        self.keratin = 0.04 * self.network(0.55, thinness=9)

    def noise(self, mm: float) -> Field:
        """Smooth noise of about unit variance, with features of about this size."""
        height, width = self.shape
        cells = [2 + round(side / (mm * PIXELS_PER_MM)) for side in self.shape]
        coarse = self.rng.standard_normal(cells, np.float32)
        return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))

    def network(self, mm: float, thinness: float = 2.2) -> Field:
        """A net of lines, 1 on them and 0 between: the contours where noise crosses zero."""
        ridges: Field = 1 - np.minimum(
            np.abs(self.noise(mm) + 0.6 * self.noise(mm * 0.73)) * (thinness / 2), 1
        )
        return ridges

    def outline(self, ragged: float, softness: float) -> Field:
        """The lesion: 1 inside, 0 outside, with an edge `softness` of its radius wide."""
        y, x = (np.arange(side, dtype=np.float32) - side / 2 for side in self.shape)
        stretch, shear = self.rng.uniform(0.75, 1.05), self.rng.uniform(-0.25, 0.25)
        distance = np.sqrt((stretch * x + shear * y[:, None]) ** 2 + y[:, None] ** 2) / self.radius
        distance += ragged * (self.noise(2.5) + 0.45 * self.noise(0.8) + 0.2 * self.noise(0.25))
        return _step((1 - distance) / softness + 0.5)

    def spots(self, count: int, mm: float, within: float = 0.85, blur: float = 1) -> Field:
        """Ovals of about this diameter, scattered over the lesion."""
        layer = np.zeros(self.shape, np.uint8)
        for _ in range(count):
            place = self._somewhere(within)
            size = mm * PIXELS_PER_MM * self.rng.uniform(0.5, 1.3) * self.rng.uniform(0.75, 1.25, 2)
            oval = (tuple(place), tuple(size), self.rng.uniform(0, 180))
            cv2.ellipse(layer, oval, self.rng.uniform(120, 255), -1, cv2.LINE_AA)
        return _soften(layer, blur)

    def vessels(self, count: int) -> Field:
        """Branching vessels that run in from the lesion's edge."""
        layer = np.zeros(self.shape, np.uint8)
        for angle in self.rng.uniform(0, 2 * np.pi, count):
            start = self.centre + 0.95 * self.radius * _towards(angle)
            self._branch(layer, start, angle + np.pi, 3)
        return _soften(layer, 0.9)

    def hairs(self, count: int) -> Field:
        layer = np.zeros(self.shape, np.uint8)
        lie = self.rng.uniform(0, 2 * np.pi)
        for _ in range(count):
            root = self.rng.uniform(0, 2, 2) * self.centre
            self._stroke(layer, root, lie + self.rng.normal(0, 0.4), 9, 36, 0.04, 1)
        return _soften(layer, 0.6)

    def picture(self) -> NDArray[np.uint8]:
        grain = 0.012 * self.noise(0.06)
        density = cv2.merge([self.melanin + grain, self.blood, self.deep + grain])
        light = cv2.exp(
            cv2.transform(density, np.column_stack([-_ABSORBERS.T, np.log(_BARE_SKIN)]))
        )
        cover = np.minimum(self.keratin, 1)
        ivory = np.broadcast_to(np.array([228, 222, 220], np.float32), (1, self.shape[1], 3))
        covered = cv2.blendLinear(light, ivory.repeat(self.shape[0], axis=0), 1 - cover, cover)
        return np.asarray(cv2.convertScaleAbs(covered))

    def _somewhere(self, within: float) -> NDArray[np.float64]:
        distance = self.radius * within * np.sqrt(self.rng.random())
        return np.asarray(self.centre + distance * _towards(self.rng.uniform(0, 2 * np.pi)))

    def _branch(
        self, layer: NDArray[np.uint8], start: NDArray[np.float64], heading: float, thickness: int
    ) -> None:
        points = self._stroke(layer, start, heading, self.radius * 0.04, 12, 0.35, thickness)
        for fork in self.rng.integers(3, 12, 2 if thickness > 1 else 0):
            self._branch(layer, points[fork], heading + self.rng.normal(0, 0.9), thickness - 1)

    def _stroke(
        self,
        layer: NDArray[np.uint8],
        start: NDArray[np.float64],
        heading: float,
        stride: float,
        steps: int,
        wander: float,
        thickness: int,
    ) -> NDArray[np.float64]:
        headings = heading + np.cumsum(self.rng.normal(self.rng.normal(0, 0.02), wander, steps))
        points: NDArray[np.float64] = start + np.cumsum(stride * _towards(headings).T, axis=0)
        sixteenths = (points * 16).astype(np.int32)
        cv2.polylines(layer, [sixteenths], False, 255, thickness, cv2.LINE_AA, shift=4)
        return points


def reticular_naevus(skin: Skin) -> None:
    body = skin.outline(ragged=0.05, softness=0.5)
    skin.melanin += body * (0.42 + 0.5 * skin.mesh + 0.08 * skin.noise(0.7)) + 0.4 * body**6
    skin.melanin += 0.6 * skin.spots(25, 0.14, within=0.5)
    skin.blood += 0.08 * body


def melanoma(skin: Skin) -> None:
    body = skin.outline(ragged=0.13, softness=0.32)
    patches = skin.noise(2.4) + 0.35 * skin.noise(0.6)
    blotch, pale = body * _step(patches / 1.4 + 0.5), body * _step(-patches - 0.6)
    skin.melanin += (body - 0.8 * pale) * (0.65 + 0.65 * skin.network(0.26)) + 0.7 * blotch
    skin.melanin += 1.1 * body * skin.spots(70, 0.17, within=1.1)
    skin.deep += 0.6 * blotch
    skin.keratin += 0.22 * blotch * _step(skin.noise(1.3) / 2 + 0.3 + 0.12 * skin.noise(0.15))
    skin.blood += 0.1 * body + 0.12 * pale


def basal_cell_carcinoma(skin: Skin) -> None:
    body = skin.outline(ragged=0.09, softness=0.45)
    skin.melanin *= 1 - 0.45 * body
    skin.blood += body * (0.2 + 0.05 * skin.noise(0.8)) + 0.5 * skin.vessels(5)
    nests = skin.spots(6, 0.9, within=0.7, blur=3) + 0.7 * skin.spots(30, 0.2, blur=1.5)
    skin.deep += 0.62 * nests
    skin.melanin += 0.35 * nests
    skin.keratin += 0.22 * body * _step(skin.noise(0.5) - 0.4)


def globular_naevus(skin: Skin) -> None:
    body = skin.outline(ragged=0.04, softness=0.35)
    globules = skin.spots(420, 0.27, within=1.1, blur=1.3)
    skin.melanin += body * (0.5 + 0.55 * globules + 0.09 * skin.noise(1))
    skin.blood += 0.1 * body


def seborrhoeic_keratosis(skin: Skin) -> None:
    body = skin.outline(ragged=0.07, softness=0.07)
    fissures = skin.network(0.42, thinness=4)
    skin.melanin += body * (0.62 + 0.4 * fissures + 0.12 * skin.noise(1.4) + 0.05 * skin.noise(0.2))
    skin.melanin += 1.1 * body * skin.spots(22, 0.3)
    skin.deep += 0.15 * body
    skin.keratin += 0.6 * body * skin.spots(14, 0.2, blur=1.6)


def angioma(skin: Skin) -> None:
    skin.radius *= 0.75
    body = skin.outline(ragged=0.06, softness=0.2)
    lacunae = skin.spots(130, 0.62, within=1, blur=2)
    skin.blood += body * (0.45 + 0.85 * lacunae)
    skin.deep += body * lacunae * (0.3 + 0.1 * skin.noise(1.2))
    skin.keratin += 0.12 * body * (1 - lacunae)


KINDS: tuple[Callable[[Skin], None], ...] = (
    reticular_naevus,
    melanoma,
    basal_cell_carcinoma,
    globular_naevus,
    seborrhoeic_keratosis,
    angioma,
)


def paint_lesion(width: int, height: int, seed: int, number: int) -> NDArray[np.uint8]:
    """Lesion `number` of a series that goes through every kind and skin tone, as RGB."""
    rng = np.random.default_rng([seed, number])
    turn = seed + number
    skin = Skin(width, height, _SKIN_MELANIN[turn % len(_SKIN_MELANIN)], rng)
    KINDS[turn % len(KINDS)](skin)
    skin.melanin += rng.uniform(0.4, 1.2) * skin.hairs(int(rng.integers(0, 9)))
    return skin.picture()


def _step(values: Field) -> Field:
    """Rises smoothly from 0 to 1 as `values` do."""
    ramp = np.clip(values, 0, 1)
    return np.asarray(ramp * ramp * (3 - 2 * ramp), np.float32)


def _soften(layer: NDArray[np.uint8], sigma: float) -> Field:
    return np.asarray(cv2.GaussianBlur(layer, (0, 0), sigma), np.float32) / 255


def _towards(angle: float | NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([np.cos(angle), np.sin(angle)])
