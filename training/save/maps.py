"""Melanin and haemoglobin maps, as renderings."""

import numpy as np

from dermaflow.imaging.save.rendering import Band, Rendering
from dermaflow.imaging.save.srgb import Floats
from dermaflow.training.save.measured import Pigments

# Below 480 nm light hardly reaches the blood, and absorbance is far from linear in it.
_BANDS = tuple(Band(centre_nm=centre, shape="flat") for centre in range(480, 701, 20))
_OXYGENATION = 0.7
"""Assumed: three channels cannot tell the two forms of haemoglobin apart."""
_SCALES = {
    "melanin": (-0.1, 0.9, (0.16, 0.08, 0.02)),
    "haemoglobin": (-0.05, 0.5, (0.55, 0.0, 0.06)),
}
"""The pigment's absorbance at 560 nm that is shown as white, that shown in full, and its colour."""


def unmix(pigments: Pigments) -> list[Rendering]:
    """Least squares of absorbance on melanin, blood and a constant, which takes up shading."""
    blood = _OXYGENATION * pigments.oxyhaemoglobin + (1 - _OXYGENATION) * pigments.deoxyhaemoglobin
    parts = np.column_stack([pigments.eumelanin, blood, np.ones_like(blood)])
    amounts = np.linalg.pinv(np.array([band.weights() for band in _BANDS]) @ parts)
    return [_ramp(name, weights) for name, weights in zip(_SCALES, amounts, strict=False)]


def _ramp(name: str, weights: Floats) -> Rendering:
    least, most, colour = _SCALES[name]
    slope = (np.array(colour) - 1) / (most - least)
    return Rendering(
        name=name, bands=_BANDS, tone="log", mix=np.outer(weights, slope), offset=1 - least * slope
    )
