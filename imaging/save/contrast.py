"""How far a rendering sets lesions apart from skin, and the bands that do it best."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from dermaflow.imaging.save import modes, srgb
from dermaflow.imaging.save.colorimetry import screen_difference, to_lab
from dermaflow.imaging.save.enhancer import Enhancer
from dermaflow.imaging.save.rendering import Band, Rendering, apply_tone
from dermaflow.imaging.save.srgb import Floats, Pixels

SAMPLED_PIXELS = 300
CANDIDATES = tuple(Band(centre_nm=centre) for centre in range(400, 701, 10))
"""Outside this range a camera sees next to nothing, and the spectra are only the prior."""
_GAP, _RING = 0.015, 0.12
"""In picture widths: what is skipped on both sides of an outline, and how far skin extends."""
_VIGNETTE = 40


def sample(outlined: Iterable[tuple[Pixels, Pixels]]) -> Pixels:
    """[picture, lesion or skin, pixel, RGB] from pictures and their masks."""
    random, pairs = np.random.default_rng(0), []
    for picture, mask in outlined:
        inside = (mask > 0).astype(np.uint8)
        depth, distance = (
            cv2.distanceTransform(area, cv2.DIST_L2, 3) / max(mask.shape)
            for area in (inside, 1 - inside)
        )
        lit = picture.max(axis=-1) > _VIGNETTE
        regions = picture[depth > _GAP], picture[(distance > _GAP) & (distance < _RING) & lit]
        if min(map(len, regions)) >= 20:
            pairs.append([random.choice(region, SAMPLED_PIXELS) for region in regions])
    if not pairs:
        raise ValueError("no picture has a mask with both lesion and skin in it")
    return np.array(pairs)


@dataclass(frozen=True)
class Contrast:
    """A value for each picture."""

    difference: Floats
    """CIEDE2000 between the mean colours of lesion and skin."""
    to_noise: Floats
    """Their distance in CIELAB over the spread within them, which mere gain cannot raise."""


def measure(pairs: Pixels, render: Callable[[Pixels], Pixels] = lambda rgb: rgb) -> Contrast:
    levels = render(pairs)
    lab = to_lab(srgb.to_xyz(levels))
    centres, spread = lab.mean(axis=2), np.sqrt(lab.var(axis=2).sum(axis=-1).mean(axis=1))
    return Contrast(
        screen_difference(*levels.mean(axis=2).swapaxes(0, 1)),
        np.linalg.norm(centres[:, 0] - centres[:, 1], axis=-1) / np.maximum(spread, 0.5),
    )


def search(pairs: Pixels, enhancer: Enhancer, count: int = 3) -> Rendering:
    """Of all sets of `count` candidates, the one with the greatest mean `Contrast.difference`."""
    weights = np.array([band.weights() for band in CANDIDATES], np.float32)
    # The mix is linear, so a region's mean colour follows from its mean in each band.
    means = np.array(
        [apply_tone(enhancer.reflectance(pair) @ weights.T, "gamma").mean(axis=1) for pair in pairs]
    )
    mix = 255 * modes.false_colour(CANDIDATES[:count]).mix

    def difference(chosen: tuple[int, ...]) -> float:
        return float(screen_difference(*(means[..., chosen] @ mix).swapaxes(0, 1)).mean())

    best = max(combinations(range(len(CANDIDATES)), count), key=difference)
    return modes.false_colour([CANDIDATES[index] for index in best])
