"""Spectra that nobody has measured for us: the ends of the range, lesions, and other surfaces."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dermaflow.imaging.save.colorimetry import CHART
from dermaflow.imaging.save.spectra import WAVELENGTHS
from dermaflow.imaging.save.srgb import Floats
from dermaflow.training.save.measured import VISIBLE, Pigments

_SCATTERING = (WAVELENGTHS / 560) ** -1.3
_SURFACE = 0.01
"""Light that the surface returns before any pigment can absorb it."""


def complete(visible: Floats, whole: Floats) -> Floats:
    """Continues spectra past 400 and 700 nm in the way that the `whole` ones continue."""

    def ends(spectra: Floats) -> Floats:
        """The logarithm, less its value at the nearest measured wavelength."""
        return np.log(spectra / spectra[:, nearest])

    nearest = np.searchsorted(WAVELENGTHS, WAVELENGTHS.clip(400, 700))
    known = VISIBLE & (WAVELENGTHS % 10 == 0)
    centre = np.log(whole[:, known]).mean(axis=0)
    terms = np.log(whole[:, known]) - centre
    ridge = terms.T @ terms + 0.05 * np.eye(known.sum())
    slopes = np.linalg.solve(ridge, terms.T @ (ends(whole) - ends(whole).mean(axis=0)))
    predicted = (np.log(visible[:, known]) - centre) @ slopes + ends(whole).mean(axis=0)
    return np.asarray(visible[:, nearest] * np.exp(predicted))


def in_vessels(blood: Floats) -> Floats:
    """Packed into vessels, blood hides behind itself at its peaks."""
    return np.asarray(4 * (1 - np.exp(-blood / 4)))


def in_dermis(skin: Floats, absorption: Floats) -> Floats:
    """`skin` with a pigment mixed into it, which adds to Kubelka and Munk's K/S."""
    ratio = (1 - skin) ** 2 / (2 * skin) + absorption / _SCATTERING
    return np.asarray(1 + ratio - np.sqrt(ratio**2 + 2 * ratio))


def lesions(skin: Floats, pigments: Pigments, count: int, random: np.random.Generator) -> Floats:
    """Measured skin with more blood, more melanin or scale, under an imperfect white balance."""

    def amount(chance: float, low: float, high: float) -> Floats:
        present = random.random((count, 1)) < chance
        return np.where(present, np.exp(random.uniform(np.log(low), np.log(high), (count, 1))), 0)

    def blend(first: Floats, second: Floats, most: float) -> Floats:
        return first + random.uniform(0, most, (count, 1)) * (second - first)

    blood = gaussian_filter1d(blend(pigments.oxyhaemoglobin, pigments.deoxyhaemoglobin, 0.7), 4)
    melanin = gaussian_filter1d(blend(pigments.eumelanin, pigments.pheomelanin, 0.5), 12)

    base = random.choice(skin, count) ** random.uniform(0.6, 1, (count, 1))
    absorbed = amount(0.5, 0.1, 8) * in_vessels(blood) + amount(0.2, 0.2, 8) * melanin**0.3
    # Melanin in the epidermis is a filter over the rest.
    spectra = in_dermis(base, absorbed) * np.exp(-amount(0.5, 0.2, 3) * melanin)
    veil = _SURFACE + amount(0.25, 0.02, 0.4)
    spectra += veil * (0.8 - spectra)

    ramp = ((WAVELENGTHS - 550) / 100).clip(-1.2, 0.8)
    shapes = np.array([np.ones_like(ramp), ramp, ramp**2])
    # Dermatoscopes are usually set brighter and bluer than the skin is.
    spectra *= np.exp(random.normal([0, -0.08, 0], [0.3, 0.12, 0.06], (count, 3)) @ shapes)
    return np.asarray(spectra / np.maximum(spectra.max(axis=1, keepdims=True) / 0.98, 1))


def surfaces(count: int, random: np.random.Generator) -> Floats:
    """Ink, gloves and whatever else is not skin: the chart's paints, mixed and thickened."""
    first, second = random.choice(CHART, (2, count))
    share = random.beta(0.3, 0.3, (count, 1))
    thickness = np.exp(random.normal(0, 0.4, (count, 1)))
    return np.asarray((first**share * second ** (1 - share)) ** thickness).clip(0.002, 0.98)
