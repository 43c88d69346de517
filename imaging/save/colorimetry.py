"""The CIE's data and formulae, and the 24-patch chart. Only fitting needs this slow import."""

import warnings
from collections.abc import Callable

import numpy as np

from dermaflow.imaging.save.spectra import WAVELENGTHS, resample
from dermaflow.imaging.save.srgb import D65_WHITE, Floats, to_xyz

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It lists the optional packages that it lacks.
    import colour

_CHART = colour.SDS_COLOURCHECKERS["BabelColor Average"]
PATCH_NAMES = tuple(name.split(" (")[0] for name in _CHART)
CHART = np.array([resample(patch.wavelengths, patch.values) for patch in _CHART.values()])
"""Reflectance of the classic ColorChecker: BabelColor's mean of 30 charts."""

ILLUMINANTS = {name.casefold(): name for name in colour.SDS_ILLUMINANTS}
_OBSERVER = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][WAVELENGTHS]


def illuminant(name: str) -> Floats:
    """A CIE illuminant, such as D65, A or LED-B4."""
    known = colour.SDS_ILLUMINANTS[name]
    return resample(known.wavelengths, known.values)


D65 = illuminant("D65")


def tristimulus_weights(lamp: Floats = D65) -> Floats:
    """Equations 3 to 6 as a matrix: `spectra @ weights` is XYZ, with Y = 1 for white."""
    weights = lamp[:, None] * _OBSERVER
    return np.asarray(weights / weights[:, 1].sum())


def to_lab(xyz: Floats, white: Floats = D65_WHITE) -> Floats:
    return colour.XYZ_to_Lab(xyz, colour.XYZ_to_xy(white))


def difference(xyz: Floats, other: Floats, white: Floats = D65_WHITE) -> Floats:
    """CIEDE2000."""
    return colour.delta_E(to_lab(xyz, white), to_lab(other, white), method="CIE 2000")


def screen_difference(levels: Floats, other: Floats) -> Floats:
    """CIEDE2000 between sRGB colours."""
    return difference(to_xyz(levels.clip(0, 255)), to_xyz(other.clip(0, 255)))


def local_metric(colours: Floats, distance: Callable[[Floats, Floats], Floats]) -> Floats:
    """For each colour a 3 x 3 matrix that turns a small error into a vector as long as `distance`.

    It lets least squares minimise CIEDE2000, which is close to quadratic for small errors.
    """
    step = 1e-3 * np.abs(colours).mean()
    units = step * np.eye(3)

    def squared(offsets: Floats) -> Floats:
        centres = np.broadcast_to(colours[:, None, None], (len(colours), 3, 3, 3))
        return distance(centres + offsets / 2, centres - offsets / 2) ** 2

    form = (squared(units[:, None] + units) - squared(units[:, None] - units)) / (4 * step**2)
    scales, axes = np.linalg.eigh(form)
    return np.asarray(np.sqrt(scales.clip(0))[..., None] * axes.mT)
