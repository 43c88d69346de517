"""Fits the five Lorentzian bands to the chart's colours under real narrow-band imaging."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import dual_annealing

from dermaflow.imaging.save.colorimetry import local_metric, screen_difference
from dermaflow.imaging.save.rendering import Band, Rendering, apply_tone, lorentzian
from dermaflow.imaging.save.srgb import Floats

CENTRES_NM = np.array([415.0, 540.0, 600.0, 700.0, 780.0])
WORST_DIFFERENCE = 6.0
"""A mean CIEDE2000 past which a fit does not look like its reference."""
_WIDTH_NM = 30.0
_KNEE = 0.3
# The parameters are five shifts in nm, then logarithms of five widths and the knee, all measured
# from the values above. Each costs its square times its stiffness, in units of CIEDE2000: 24
# patches cannot settle 29 numbers, so the fit stays near the lamp's design unless they insist.
_BOUNDS = [(-20, 20)] * 4 + [(-20, 0)] + [(-1.6, 1.4)] * 5 + [(-2, 2)]
_STIFFNESS = np.array([0.15] * 5 + [1.0] * 5 + [0.1]) ** 2
# The lamp is dark beyond 560 nm, so the three long bands may add only a little.
_MIX_STIFFNESS = np.repeat([0.1, 0.1, 6, 6, 6, 0], 3) ** 2


@dataclass(frozen=True)
class _Problem:
    spectra: Floats
    target: Floats
    metric: Floats
    tone: Literal["knee", "gamma"]

    def solve(self, parameters: Floats) -> tuple[float, Floats]:
        """The cost of these bands, and their best mix with the offset as its last row.

        The mix is linear, so annealing need not search for it. Reweighted least squares finds the
        one with the least sum of colour differences.
        """
        centres, widths, knee = _unpack(parameters)
        toned = apply_tone(self.spectra @ lorentzian(centres, widths).T, self.tone, knee)
        terms = np.column_stack([toned, np.ones(len(toned))])
        design = (self.metric[:, :, None, :] * terms[:, None, :, None]).reshape(3 * len(terms), -1)
        wanted = (self.metric @ self.target[..., None]).ravel()
        errors = np.full(len(terms), 2.0)
        for _ in range(4):
            weighted = design.T / np.repeat(2 * errors, 3)
            mix = np.linalg.solve(weighted @ design + np.diag(_MIX_STIFFNESS), weighted @ wanted)
            errors = np.sqrt(((design @ mix - wanted) ** 2).reshape(-1, 3).sum(axis=1) + 0.25)
        cost = errors.sum() + _MIX_STIFFNESS @ mix**2 + _STIFFNESS @ parameters**2
        return float(cost), mix.reshape(-1, 3)


def _unpack(parameters: Floats) -> tuple[Floats, Floats, float]:
    widths, knee = _WIDTH_NM * np.exp(parameters[5:10]), _KNEE * np.exp(parameters[10])
    return CENTRES_NM + parameters[:5], widths, float(knee)


def fit(
    spectra: Floats, levels: Floats, name: str, tone: Literal["knee", "gamma"] = "knee"
) -> Rendering:
    """The rendering that best turns the patches' `spectra` into their reference sRGB `levels`."""
    problem = _Problem(spectra, levels / 255, 255 * local_metric(levels, screen_difference), tone)
    best = dual_annealing(
        lambda parameters: problem.solve(parameters)[0],
        _BOUNDS,
        x0=np.zeros(len(_BOUNDS)),
        maxfun=2500,
        seed=0,
    ).x
    centres, widths, knee = _unpack(best)
    mix = problem.solve(best)[1]
    return Rendering(
        name=name,
        bands=tuple(
            Band(centre_nm=round(centre, 2), width_nm=round(width, 2))
            for centre, width in zip(centres, widths, strict=True)
        ),
        tone=tone,
        knee=round(knee, 4),
        mix=mix[:-1],
        offset=mix[-1],
    )


def leave_one_out(
    spectra: Floats, levels: Floats, tone: Literal["knee", "gamma"] = "knee"
) -> Floats:
    """Each patch's CIEDE2000 under a fit, annealing included, that has not seen it."""
    predicted = [
        fit(np.delete(spectra, patch, 0), np.delete(levels, patch, 0), "trial", tone).levels(own)
        for patch, own in enumerate(spectra)
    ]
    return screen_difference(np.array(predicted), levels)
