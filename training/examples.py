"""Draws training examples. Each is a function of its random generator alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from dermaflow.models.framing import Picture, Region, extent, resize, surround
from dermaflow.training import augment
from dermaflow.training.samples import Sample, working_copy

Size = tuple[int, int]
NO_LESION = -1


class Pool:
    """The training pictures, drawn so that rare classes come up more often than their share."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self.outlined = [sample for sample in samples if sample.outlined]
        self.classes = sorted({sample.label for sample in samples})
        per_class = Counter(sample.label for sample in samples)
        per_group = Counter(sample.group for sample in samples)
        weights = [(per_class[s.label] * per_group[s.group]) ** -0.5 for s in samples]
        self.chances = np.divide(weights, sum(weights))

    def epoch(self, rng: Generator) -> list[Sample]:
        """As many draws as there are pictures, each picture as near its chance as can be."""
        count = len(self.samples)
        order = rng.permutation(count)
        marks = (np.arange(count) + rng.random()) / count
        picks = np.searchsorted(np.cumsum(self.chances[order])[:-1], marks)
        return [self.samples[index] for index in rng.permutation(order[picks])]

    def any_outlined(self, rng: Generator) -> tuple[Picture, Picture]:
        picture, mask = working_copy(self.outlined[rng.integers(len(self.outlined))])
        return picture, cast(Picture, mask)

    def skin(self, size: Size, rng: Generator) -> Picture:
        """Skin with no lesion: from beside one if possible, now and then a featureless tone."""
        for _ in range(10 if self.outlined and rng.random() < 0.9 else 0):
            strip = augment.plain_skin(*self.any_outlined(rng))
            if strip is not None:
                across = np.exp(rng.uniform(np.log(100), np.log(700)))
                centre = strip.shape[1] / 2, strip.shape[0] / 2
                region = _about(centre, across, across * size[1] / size[0])
                return augment.warp(strip, region, size, rng.uniform(0, 360))
        tone = (235, 190, 170) * np.exp(-rng.uniform(0, 1.1) * augment.MELANIN_ABSORPTION)
        mottle = tone * rng.normal(1, rng.uniform(0, 0.025), (*rng.integers(2, 40, 2), 1))
        return resize(np.clip(mottle, 0, 255).astype(np.uint8), *size)


def lesion_view(
    pool: Pool, sample: Sample, side: int, rng: Generator, render: Callable[[Picture], Picture]
) -> tuple[Picture, int]:
    """A classifier's example: a crop about the lesion and its class, or else plain skin."""
    if rng.random() < 0.04:
        view, target = pool.skin((side, side), rng), NO_LESION
    else:
        picture, mask = working_copy(sample)
        height, width = picture.shape[:2]
        box = _lesion_box(sample, mask, width, height, rng)
        region = surround(box, width, height, rng.uniform(1, 1.7), rng.uniform(0.4, 0.8))
        degrees = rng.uniform(-45, 45) if rng.random() < 0.5 else 0
        view = augment.warp(picture, _jitter(region, rng), (side, side), degrees)
        target = pool.classes.index(sample.label)
    if rng.random() < 0.85:
        view = augment.recolour(view, rng)
    if rng.random() < 0.15:
        radius, softness = side * rng.uniform(0.45, 0.7), side * rng.uniform(0.01, 0.25)
        view = augment.shade(view, augment.field_of_view((side, side), radius, softness))
    view = np.rot90(augment.degrade(view, rng), int(rng.integers(4)))[:: rng.choice([1, -1])]
    return render(np.ascontiguousarray(view)), target


def frame_view(
    pool: Pool, sample: Sample, size: Size, rng: Generator
) -> tuple[Picture, Picture | None]:
    """A finder's example: a whole frame and its mask, which is None for an unoutlined lesion."""
    picture, mask = working_copy(sample)
    height, width = picture.shape[:2]
    if mask is not None and (others := tuple(p for mark in sample.others for p in mark.polygons)):
        of_other_classes = replace(sample, mask_path=None, polygons=others)
        mask = mask | cast(Picture, of_other_classes.mask(width, height))
    kind = rng.choice(["whole", "far", "grafted", "skin"], p=[0.58, 0.14, 0.17, 0.11])
    if kind in ("grafted", "skin"):
        view, mask = _grafted(pool, size, 0 if kind == "skin" else rng.choice([1, 1, 2, 3]), rng)
    else:
        far = kind == "far" and mask is not None
        zoom = rng.uniform(1.2, 2.4) if far else min(rng.uniform(0.6, 1.5), 1)
        across, down = zoom * width, zoom * height * rng.choice([1, 1, 1, 0.75, 1.25])
        centre = np.array([width, height]) * (0.5 + rng.uniform(-0.3, 0.3, 2) * (zoom - 1))
        region = _jitter(_about((centre[0], centre[1]), across, down), rng)
        degrees = rng.uniform(-90, 90) if rng.random() < 0.3 else 0
        border = cv2.BORDER_CONSTANT if rng.random() < (0.5 if far else 0.1) else cv2.BORDER_REFLECT
        view = augment.warp(picture, region, size, degrees, border)
        mask = None if mask is None else augment.warp(mask, region, size, degrees, border)
    if rng.random() < 0.8:
        view = augment.recolour(view, rng)
    if rng.random() < 0.25:
        # Frames are stretched to the finder's shape, and a round field with them.
        round_in = round(size[1] * rng.uniform(1, 1.8)), size[1]
        radius, softness = size[1] * rng.uniform(0.45, 0.85), size[1] * rng.uniform(0.01, 0.3)
        light = resize(augment.field_of_view(round_in, radius, softness), *size)
        view = augment.shade(view, light)
        mask = None if mask is None else mask * (light > 60)
    flip = np.s_[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    return augment.degrade(view, rng)[flip], None if mask is None else mask[flip]


def _grafted(pool: Pool, size: Size, lesions: int, rng: Generator) -> tuple[Picture, Picture]:
    """Plain skin with small lesions anywhere on it."""
    scene, outlines = pool.skin(size, rng), np.zeros(size[::-1], np.uint8)
    for _ in range(lesions):
        picture, mask = augment.blot(rng) if rng.random() < 0.25 else pool.any_outlined(rng)
        width = int(size[0] * rng.uniform(0.2, 0.7))
        small = width, max(8, width * mask.shape[0] // mask.shape[1])
        x, y = (rng.uniform(0.12, 0.88, 2) * size).astype(int)
        reach = width // 3
        if not outlines[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach].any():
            augment.graft(scene, outlines, resize(picture, *small), resize(mask, *small), (x, y))
    return scene, outlines


def _lesion_box(
    sample: Sample, mask: Picture | None, width: int, height: int, rng: Generator
) -> Region:
    if mask is not None and mask.any():
        return extent(mask)
    if sample.boxes:
        x0, y0, x1, y1 = sample.boxes[rng.integers(len(sample.boxes))]
        return x0 * width, y0 * height, x1 * width, y1 * height
    # Whoever takes a picture of one lesion puts it near the centre.
    side = min(width, height) * rng.uniform(0.45, 1)
    return _about((width / 2, height / 2), side, side)


def _about(centre: tuple[float, float], across: float, down: float) -> Region:
    x, y = centre
    return x - across / 2, y - down / 2, x + across / 2, y + down / 2


def _jitter(region: Region, rng: Generator) -> Region:
    x0, y0, x1, y1 = region
    left, top, right, bottom = rng.uniform(-0.04, 0.1, 4) * np.tile([x1 - x0, y1 - y0], 2)
    return x0 + left, y0 + top, x1 - right, y1 - bottom
