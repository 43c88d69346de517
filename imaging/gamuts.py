"""Colour spaces that a camera names by a code, in place of an ICC profile."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFilter

_Primaries = tuple[float, float, float, float, float, float]
"""The x and y of red, green and blue. White is D65 in all of these."""

_SRGB: _Primaries = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_HDR_CURVES = {16: "PQ", 18: "HLG"}
_GRID = 65


@dataclass(frozen=True)
class Gamut:
    primaries: _Primaries
    gamma: float | None = None
    """None for sRGB's curve."""


ADOBE_RGB = Gamut((0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)
_BY_CODE = {
    9: Gamut((0.708, 0.292, 0.170, 0.797, 0.131, 0.046)),
    12: Gamut((0.680, 0.320, 0.265, 0.690, 0.150, 0.060)),
}
"""BT.2020 and Display P3, as ITU-T H.273 numbers them."""


def named_gamut(picture: Image.Image) -> Gamut | None:
    """None for sRGB, or where nothing is said."""
    if codes := picture.info.get("nclx_profile"):
        if curve := _HDR_CURVES.get(codes["transfer_characteristics"]):
            raise ValueError(f"the picture is HDR ({curve}): turn that off in the camera")
        return _BY_CODE.get(codes["color_primaries"])
    # How system cameras mark the JPEGs whose names start with an underscore.
    exif = picture.getexif()
    details = exif.get_ifd(ExifTags.IFD.Exif)
    if details.get(ExifTags.Base.ColorSpace) == 0xFFFF and ExifTags.IFD.Interop in details:
        index = exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
        return ADOBE_RGB if index == "R03" else None
    return None


@cache
def to_srgb_filter(gamut: Gamut) -> ImageFilter.Color3DLUT:
    from dermaflow.imaging.save import srgb

    steps = np.linspace(0, 255, _GRID)
    levels = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], axis=-1)
    light = (levels / 255) ** gamut.gamma if gamut.gamma else srgb.decode(levels)
    matrix = _to_xyz(gamut.primaries) @ np.linalg.inv(_to_xyz(_SRGB))
    return ImageFilter.Color3DLUT(_GRID, (srgb.encode(light @ matrix) / 255).astype(np.float32))


def _to_xyz(primaries: _Primaries) -> NDArray[np.float64]:
    x, y = np.reshape([*primaries, 0.3127, 0.3290], (4, 2)).T
    *colours, white = np.column_stack([x / y, np.ones(4), (1 - x - y) / y])
    return np.asarray(np.linalg.solve(np.transpose(colours), white)[:, None] * colours)
