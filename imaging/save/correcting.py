"""Fits a camera's `Correction` to patches of known XYZ."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dermaflow.imaging.save.calibration import Correction, Method, Response, terms
from dermaflow.imaging.save.colorimetry import difference, local_metric
from dermaflow.imaging.save.srgb import Floats

_OFF = 1e12
ROOT_PENALTIES = (_OFF, 10.0, 1.0, 0.1)
"""From a plain 3 x 3 matrix to nearly free root terms."""
_CONSTANT_PENALTY = 100.0


@dataclass(frozen=True)
class Patches:
    levels: Floats
    xyz: Floats
    metric: Floats
    white: Floats
    black: tuple[float, float, float]

    @classmethod
    def of(cls, levels: Floats, xyz: Floats, white: Floats, black: Floats) -> Self:
        metric = local_metric(xyz, lambda one, other: difference(one, other, white))
        return cls(levels, xyz, metric, white, tuple(black.round(3).tolist()))

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return replace(
            self, levels=self.levels[chosen], xyz=self.xyz[chosen], metric=self.metric[chosen]
        )

    def differences(self, xyz: Floats) -> Floats:
        return difference(xyz, self.xyz, self.white)


def fit(
    patches: Patches, method: Method, penalties: tuple[float, ...] = ROOT_PENALTIES
) -> Correction:
    plain = Response(black=patches.black)
    if method == "paper":
        matrix = np.linalg.pinv(terms(patches.levels, method, plain)) @ patches.xyz
        return Correction(method=method, response=plain, matrix=matrix)
    # Freedom that a camera does not need only fits noise, so cross-validation chooses how much.
    curves = [(plain, _OFF), (_fit_response(patches), _CONSTANT_PENALTY)]
    models = [(response, roots, constant) for response, constant in curves for roots in penalties]
    response, roots, constant = min(models, key=lambda model: _cross_validate(patches, *model))
    [matrix], _ = _solve(patches, response, roots, constant, np.ones((1, len(patches))))
    return Correction(method=method, response=response, matrix=matrix)


def leave_one_out(
    patches: Patches, method: Method, penalties: tuple[float, ...] = ROOT_PENALTIES
) -> Floats:
    """Each patch's XYZ by a fit, with its choice of model, that has not seen that patch."""
    others = ~np.eye(len(patches), dtype=bool)
    return np.array(
        [
            fit(patches[rest], method, penalties).xyz(levels)
            for rest, levels in zip(others, patches.levels, strict=True)
        ]
    )


def stiff_leave_one_out(patches: Patches) -> Floats:
    """As `leave_one_out` with a curve and a matrix alone, which one bad patch cannot bend."""
    response = _fit_response(patches)
    matrices, _ = _solve(patches, response, _OFF, _CONSTANT_PENALTY, 1 - np.eye(len(patches)))
    return np.asarray(np.einsum("pt,ptc->pc", terms(patches.levels, "default", response), matrices))


def _cross_validate(patches: Patches, response: Response, roots: float, constant: float) -> float:
    _, errors = _solve(patches, response, roots, constant, 1 - np.eye(len(patches)))
    return float(np.diag(errors).mean())


def _fit_response(patches: Patches) -> Response:
    def response(curve: Floats) -> Response:
        return Response(black=patches.black, gamma=curve[0], shoulder=curve[1])

    def residuals(curve: Floats) -> Floats:
        everything = np.ones((1, len(patches)))
        [errors] = _solve(patches, response(curve), _OFF, _CONSTANT_PENALTY, everything)[1]
        # Where the patches do not say, the curve stays near sRGB's.
        return np.concatenate([np.sqrt(errors), 0.3 * (curve - (2.4, 0))])

    best = least_squares(residuals, [2.4, 0.0], bounds=([0.8, -0.5], [4, 2]), ftol=1e-4).x
    return response(best.round(4))


def _solve(
    patches: Patches, response: Response, roots: float, constant: float, weights: Floats
) -> tuple[Floats, Floats]:
    """For each row of `weights`, the matrix of least total CIEDE2000, and every patch's error."""
    values = terms(patches.levels, "default", response)
    design = np.einsum("pij,pt->pitj", patches.metric, values).reshape(len(patches), 3, -1)
    wanted = patches.metric @ patches.xyz[..., None]
    squares, products = design.mT @ design, design.mT @ wanted
    penalty = np.diag(np.repeat([1e-6] * 3 + [roots] * 3 + [constant], 3))
    errors = np.ones_like(weights)
    for _ in range(4):
        shares = weights / errors
        normal = np.tensordot(shares, squares, 1) + penalty
        matrices = np.linalg.solve(normal, np.tensordot(shares, products, 1))
        misses = design @ matrices[:, None] - wanted
        errors = np.sqrt((misses**2).sum(axis=(2, 3)) + 0.25)
    return matrices.reshape(len(weights), -1, 3), errors
