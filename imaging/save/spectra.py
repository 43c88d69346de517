"""Reflectance from XYZ (equations 7 and 8). Three numbers cannot fix 401: these are estimates."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from dermaflow.imaging.save.srgb import XYZ_TO_LINEAR, Floats
from dermaflow.imaging.save.stored import Array, Part, Stored

WAVELENGTHS = np.arange(380.0, 781.0)
WAVELENGTHS.flags.writeable = False
CHART_COMPONENTS = 6

BasisName = Literal["skin", "chart"]


def resample(wavelengths_nm: Floats, spectra: Floats) -> Floats:
    """`spectra` on `WAVELENGTHS`. Beyond its ends a spectrum keeps its last value (CIE 15)."""
    return np.apply_along_axis(lambda row: np.interp(WAVELENGTHS, wavelengths_nm, row), -1, spectra)


def colour_terms(xyz: Floats) -> Floats:
    """The paper's V_color, and a constant, which scores taken about a mean spectrum need."""
    x, y, z = np.moveaxis(xyz, -1, 0)
    return np.stack([x * y * z, x * y, x * z, y * z, x, y, z, np.ones_like(x)], axis=-1)


class ChartBasis(Stored):
    """The paper's estimator: six principal components of the chart, regressed on XYZ."""

    noun = "chart basis"

    mean: Array
    components: Array
    """The paper's EV."""
    regression: Array
    """The paper's M."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._require_shapes(
            mean=WAVELENGTHS.shape,
            components=(CHART_COMPONENTS, len(WAVELENGTHS)),
            regression=(8, CHART_COMPONENTS),
        )

    @classmethod
    def fit(cls, xyz: Floats, spectra: Floats) -> Self:
        mean = spectra.mean(axis=0)
        _, strengths, axes = np.linalg.svd(spectra - mean, full_matrices=False)
        components = axes[:CHART_COMPONENTS]
        scores = (spectra - mean) @ components.T
        explained = np.sum(strengths[:CHART_COMPONENTS] ** 2) / np.sum(strengths**2)
        return cls(
            mean=mean,
            components=components,
            regression=np.linalg.pinv(colour_terms(xyz)) @ scores,
            notes={"variance_explained": round(float(explained), 4)},
        )

    def reflectance(self, xyz: Floats) -> Floats:
        scores = (colour_terms(xyz) @ self.regression).astype(np.float32)
        spectra: Floats = scores @ self.components.astype(np.float32)
        spectra += self.mean.astype(np.float32)
        return spectra.clip(0, 1, out=spectra)


class Layer(Part):
    weights: Array
    bias: Array

    def __call__(self, values: Floats) -> Floats:
        result: Floats = values @ self.weights.astype(np.float32)
        result += self.bias.astype(np.float32)
        return result


class SkinBasis(Stored):
    """Principal components of skin and lesions, with scores from a small network.

    The components are of log-odds, so that every colour gives a reflectance between 0 and 1.
    """

    noun = "skin basis"

    hidden: tuple[Layer, ...]
    scores: Layer
    components: Layer
    """From scores to log-odds at each wavelength."""

    @staticmethod
    def features(xyz: Floats) -> Floats:
        """Like a logarithm of linear sRGB, but smooth through black and outside the gamut."""
        return np.asarray(np.arcsinh(xyz @ XYZ_TO_LINEAR / 0.02) / 2 - 1, np.float32)

    def reflectance(self, xyz: Floats) -> Floats:
        values = self.features(xyz)
        for layer in self.hidden:
            values = np.tanh(layer(values))
        spectra = self.components(self.scores(values))
        # The logistic function, in place: this array is 401 times the size of a picture.
        np.exp(np.negative(spectra, out=spectra), out=spectra)
        spectra += 1
        np.reciprocal(spectra, out=spectra)
        return spectra
