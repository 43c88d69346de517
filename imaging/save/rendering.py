"""From a spectrum to a colour on the screen: bands, a tone curve, and a mix of the bands."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dermaflow.imaging.save.spectra import WAVELENGTHS, BasisName
from dermaflow.imaging.save.srgb import Floats
from dermaflow.imaging.save.stored import Array, Part, Stored

Tone = Literal["knee", "gamma", "log"]
MAX_BANDS = 32
FLARE = 0.01
"""Stray light added to every band, without which gamma and log would be infinitely steep."""


def lorentzian(centres_nm: Floats, widths_nm: Floats) -> Floats:
    """Equation 9 as [band, wavelength], each band summing to 1. A width is 2 gamma."""
    weights = 1 / (1 + (2 * (WAVELENGTHS - centres_nm[:, None]) / widths_nm[:, None]) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def apply_tone(signals: Floats, tone: Tone, knee: float = 0) -> Floats:
    if tone == "knee":
        # As in a video camera: one gain for all channels, which falls as the light grows.
        return np.asarray(signals / (signals[..., :2].mean(axis=-1, keepdims=True) + knee))
    if tone == "gamma":
        return (signals + FLARE) ** (1 / 2.2)
    return np.asarray(-np.log10(signals + FLARE))


class Band(Part):
    centre_nm: float = Field(ge=380, le=780)
    width_nm: float = Field(20.0, ge=1, le=400)
    """Full width at half height."""
    shape: Literal["lorentzian", "flat"] = "lorentzian"

    def weights(self) -> Floats:
        if self.shape == "lorentzian":
            return lorentzian(np.array([self.centre_nm]), np.array([self.width_nm])).ravel()
        inside = np.abs(WAVELENGTHS - self.centre_nm) <= self.width_nm / 2
        return np.asarray(inside / inside.sum())


class Rendering(Stored):
    """sRGB, from 0 to 1, is `tone(spectrum @ bands) @ mix + offset`."""

    noun = "rendering"

    name: str = Field(pattern=r"^[\w.,/+-]+$", max_length=400)
    basis: BasisName = "skin"
    bands: tuple[Band, ...] = Field(min_length=1, max_length=MAX_BANDS)
    tone: Tone
    knee: float = Field(0.3, ge=0.01)
    mix: Array
    offset: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._require_shapes(mix=(len(self.bands), 3), offset=(3,))

    def levels(self, spectra: Floats) -> Floats:
        """Screen levels, neither rounded nor clipped to 0 to 255."""
        weights = np.array([band.weights() for band in self.bands], spectra.dtype)
        toned = apply_tone(spectra @ weights.T, self.tone, self.knee)
        return 255 * (toned @ self.mix + self.offset)
