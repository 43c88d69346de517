"""The whole chain for one camera and one mode."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dermaflow.imaging.save import modes, srgb
from dermaflow.imaging.save.calibration import Calibration
from dermaflow.imaging.save.rendering import Rendering
from dermaflow.imaging.save.spectra import WAVELENGTHS, BasisName, ChartBasis, SkinBasis
from dermaflow.imaging.save.srgb import Floats, Pixels
from dermaflow.imaging.save.stored import digest

if TYPE_CHECKING:
    from dermaflow.imaging.save.table import Table

_BATCH_PIXELS = 2048


class Enhancer:
    """Estimates spectra from RGB, and renders them.

    `mode` is a name in `MODES`, bands such as "415,540,600", or a rendering's file. Without a
    `calibration` the camera is taken to give true sRGB. `basis` overrides the mode's own.
    Making one is cheap: the table is loaded or built by `prepare`, or at the first `enhance`.
    """

    wavelengths = WAVELENGTHS
    """In nm, for the last axis of `reflectance`."""

    def __init__(
        self,
        mode: str | Rendering = modes.DEFAULT_MODE,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        basis: BasisName | None = None,
    ) -> None:
        self._rendering = mode if isinstance(mode, Rendering) else modes.resolve(mode)
        if calibration is not None and not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration)
        self.calibration = calibration
        self.mode = self._rendering.name
        self.basis = basis or self._rendering.basis
        if self.basis not in ("skin", "chart"):
            raise ValueError(f"unknown basis {basis!r}: use skin or chart")
        self._estimator: SkinBasis | ChartBasis = (
            SkinBasis.shipped("skin") if self.basis == "skin" else ChartBasis.shipped("chart")
        )
        self._table: Table | None = None

    @classmethod
    def default(cls) -> Self:
        return cls()

    @property
    def calibrated(self) -> bool:
        return self.calibration is not None

    @property
    def camera(self) -> str:
        """For labelling what is written."""
        return "calibrated camera" if self.calibrated else "uncalibrated camera, taken as sRGB"

    @cached_property
    def rendering(self) -> str:
        """Names the exact table: `mode-hash`, and then `+hash` of the calibration if any."""
        name = f"{self.mode}-{digest(self._rendering, self._estimator)}"
        return f"{name}+{digest(self.calibration)}" if self.calibration else name

    def reflectance(self, rgb: ArrayLike) -> NDArray[np.float32]:
        """Estimated, not measured: [..., wavelength] from levels of 0 to 255 as [..., RGB].

        The result takes 1.6 kB a pixel. `cube.export` writes a large picture in bounded memory.
        """
        rgb = np.asarray(rgb)
        _require_rgb(rgb)
        if not np.all((rgb >= 0) & (rgb <= 255)):
            raise ValueError("RGB levels must be from 0 to 255")
        colours = rgb.reshape(-1, 3)
        spectra = np.empty((len(colours), len(WAVELENGTHS)), np.float32)
        for start in range(0, len(colours), _BATCH_PIXELS):
            batch = slice(start, start + _BATCH_PIXELS)
            spectra[batch] = self._spectra(colours[batch])
        return spectra.reshape(*rgb.shape[:-1], len(WAVELENGTHS))

    def mean_reflectance(self, rgb: Pixels) -> tuple[Floats, Floats]:
        """The mean and the standard deviation over a region's pixels, such as `picture[mask]`."""
        _require_rgb(rgb)
        if not rgb.size:
            raise ValueError("the region holds no pixels")
        packed, counts = np.unique(rgb.reshape(-1, 3) @ [1, 1 << 8, 1 << 16], return_counts=True)
        colours, shares = (packed[:, None] >> [0, 8, 16]) & 255, counts / counts.sum()
        mean, square = np.zeros((2, len(WAVELENGTHS)))
        for start in range(0, len(colours), _BATCH_PIXELS):
            batch = slice(start, start + _BATCH_PIXELS)
            spectra = self._spectra(colours[batch]).astype(np.float64)
            mean += shares[batch] @ spectra
            square += shares[batch] @ spectra**2
        return mean, np.sqrt(np.maximum(square - mean**2, 0))

    def levels(self, rgb: Floats) -> Floats:
        """The chain by its equations, on [n, RGB]: what the table holds, before rounding."""
        batches = np.array_split(rgb, len(rgb) // _BATCH_PIXELS + 1)
        return np.concatenate([self._rendering.levels(self._spectra(batch)) for batch in batches])

    def prepare(self) -> Self:
        """Loads or builds the table now, which takes 64 MB."""
        self._get_table()
        return self

    def enhance(self, rgb: Pixels, out: Pixels | None = None) -> Pixels:
        """Renders [..., RGB], into `out` if it is given."""
        from dermaflow.imaging.save.table import look_up

        rgb = np.asarray(rgb)
        _require_rgb(rgb)
        if rgb.dtype != np.uint8:
            raise ValueError(f"pixels must be uint8, not {rgb.dtype}")
        if out is None:
            out = np.empty(rgb.shape, np.uint8)
        elif (out.shape, out.dtype) != (rgb.shape, rgb.dtype) or not out.flags.carray:
            raise ValueError(f"out must be a writable, contiguous uint8 array of shape {rgb.shape}")
        look_up(self._get_table(), np.ascontiguousarray(rgb), out)
        return out

    def _get_table(self) -> "Table":
        # Not imported at the top: checking a graph must not wait for OpenCV.
        from dermaflow.imaging.save import table

        if self._table is None:
            self._table = table.cached(self.rendering, lambda: table.build(self.levels))
        return self._table

    def _spectra(self, rgb: NDArray[Any]) -> Floats:
        if self.calibration is None:
            return self._estimator.reflectance(srgb.to_xyz(rgb))
        if self.basis == "chart":
            return self.calibration.chart.reflectance(self.calibration.correction.xyz(rgb))
        return self._estimator.reflectance(self.calibration.daylight_xyz(rgb))


def _require_rgb(rgb: NDArray[np.generic]) -> None:
    if rgb.shape[-1:] != (3,):
        raise ValueError(f"the last axis must be R, G, B, but the shape is {rgb.shape}")
