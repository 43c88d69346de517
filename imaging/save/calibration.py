"""From one camera's RGB to XYZ (equations 1 and 2). `calibrating` makes these."""

from itertools import combinations_with_replacement
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dermaflow.imaging.save import srgb
from dermaflow.imaging.save.spectra import ChartBasis
from dermaflow.imaging.save.srgb import Floats
from dermaflow.imaging.save.stored import Array, Part, Stored

Method = Literal["default", "paper"]
_ROOT_FLOOR = 0.005
"""Keeps the roots smooth where a channel is black."""


class Response(Part):
    """A camera's tone curve."""

    black: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The levels of a dark frame."""
    gamma: float | None = Field(None, ge=0.8, le=4)
    """2.4 is close to sRGB, and 1 is a linear camera. None is sRGB exactly."""
    shoulder: float = Field(0.0, ge=-0.5, le=2)
    """Positive where the camera compresses highlights."""

    def linear(self, levels: Floats) -> Floats:
        if self.gamma is None:
            return srgb.decode(levels)
        light = ((levels / 255 + 0.055) / 1.055) ** self.gamma
        return np.asarray(light * np.exp(self.shoulder * (light - 1)))


def terms(levels: Floats, method: Method, response: Response) -> Floats:
    """The paper's V, or ours."""
    light, black = response.linear(levels), response.linear(np.array(response.black))
    if method == "paper":
        xyz = (light - black) @ srgb.LINEAR_TO_XYZ
        powers = (p for n in range(4) for p in combinations_with_replacement(range(3), n))
        return np.stack([xyz[..., list(power)].prod(axis=-1) for power in powers], axis=-1)
    # Root polynomials (Finlayson, Mackiewicz and Hurlbert, 2015) scale with the exposure, so they
    # extrapolate well. Less their linear part they vanish on grey, and can be shrunk on their own.
    own = light + _ROOT_FLOOR
    other = np.roll(own, 1, axis=-1)
    roots = np.sqrt(own * other) - (own + other) / 2
    return np.concatenate([light - black, roots, np.ones_like(light[..., :1])], axis=-1)


class Correction(Part):
    method: Method
    response: Response
    matrix: Array
    """The paper's C."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._require_shapes(matrix=(20 if self.method == "paper" else 7, 3))

    def xyz(self, levels: Floats) -> Floats:
        """XYZ under the lamp that lit the chart."""
        return terms(levels, self.method, self.response) @ self.matrix


class Calibration(Stored):
    """Holds for one camera, at the exposure and white balance that the chart was taken with."""

    noun = "calibration"

    correction: Correction
    to_daylight: Array
    """From XYZ under the lamp to XYZ under D65, for skin."""
    chart: ChartBasis

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._require_shapes(to_daylight=(3, 3))

    def daylight_xyz(self, levels: Floats) -> Floats:
        """XYZ under D65, eased into sRGB's gamut, outside which the skin basis is not trained."""
        linear = self.correction.xyz(levels) @ self.to_daylight @ srgb.XYZ_TO_LINEAR
        ease = 0.08 * np.sqrt(np.mean(linear**2, axis=-1, keepdims=True) + 0.002)
        return np.asarray(ease * np.logaddexp(0, linear / ease) @ srgb.LINEAR_TO_XYZ)
