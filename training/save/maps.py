"""Melanin and haemoglobin maps, as renderings."""

import numpy as np

from dermaflow.imaging.save import Enhancer, srgb
from dermaflow.imaging.save.colorimetry import tristimulus_weights
from dermaflow.imaging.save.rendering import Band, Rendering, apply_tone
from dermaflow.imaging.save.spectra import WAVELENGTHS
from dermaflow.imaging.save.srgb import Floats
from dermaflow.training.save import prior
from dermaflow.training.save.measured import Pigments

_BANDS = tuple(Band(centre_nm=centre, shape="flat") for centre in range(400, 701, 20))
_SCALES = {"melanin": (-0.1, 0.7, (0.22, 0.1, 0.0)), "haemoglobin": (0, 1.1, (0.6, 0.0, 0.06))}
"""The pigment's absorbance at 560 nm that is shown as white, that shown in full, and its colour."""


def add_pigment(skin: Floats, pigments: Pigments, count: int) -> tuple[Floats, Floats, Floats]:
    """Skin as sRGB, the same with more of both pigments and other lighting, and what was added."""
    random = np.random.default_rng(0)
    before = random.choice(skin, count)
    melanin, blood = random.uniform(0, 0.6, (2, count, 1))
    mixed = 0.7 * pigments.oxyhaemoglobin + 0.3 * pigments.deoxyhaemoglobin
    flushed = prior.in_dermis(before, 8 * blood**2 * prior.in_vessels(mixed))
    absorbance = melanin * (0.75 * pigments.eumelanin + 0.25 * pigments.pheomelanin)
    after = flushed * 10 ** (random.normal(0, 0.1, (count, 1)) - absorbance)
    added = np.hstack([melanin, np.log10(before / flushed)[:, WAVELENGTHS == 560]])
    to_linear = tristimulus_weights() @ srgb.XYZ_TO_LINEAR
    return srgb.encode(before @ to_linear), srgb.encode(after @ to_linear), added


def fit(skin: Floats, pigments: Pigments, enhancer: Enhancer) -> list[Rendering]:
    """Regresses added pigment on the change that it makes to the estimated absorbance.

    Unmixing by the extinction spectra themselves takes an angioma for melanin, since an estimated
    spectrum lacks the detail that tells the two apart.
    """
    *colours, added = add_pigment(skin, pigments, 3000)
    weights = np.array([band.weights() for band in _BANDS]).T
    before, after = (apply_tone(enhancer.reflectance(rgb) @ weights, "log") for rgb in colours)
    change = after - before
    slopes = np.linalg.solve(change.T @ change + 3 * np.eye(len(_BANDS)), change.T @ added)
    return [_ramp(name, own) for name, own in zip(_SCALES, slopes.T, strict=True)]


def amount(name: str, rgb: Floats) -> Floats:
    """What a map shows for [n, RGB], as absorbance at 560 nm."""
    least, most, colour = _SCALES[name]
    return least + (most - least) * (Enhancer(name).levels(rgb)[:, 1] / 255 - 1) / (colour[1] - 1)


def _ramp(name: str, weights: Floats) -> Rendering:
    least, most, colour = _SCALES[name]
    slope = (np.array(colour) - 1) / (most - least)
    return Rendering(
        name=name, bands=_BANDS, tone="log", mix=np.outer(weights, slope), offset=1 - least * slope
    )
