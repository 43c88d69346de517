"""The one loader of pictures. Whatever a file holds, it comes out as upright 8-bit sRGB."""

import io
import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from dermaflow.imaging.bounded import read_whole
from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files, is_dicom
from dermaflow.imaging.gamuts import named_gamut, to_srgb_filter

__all__ = [
    "MAX_BYTES",
    "MAX_PIXELS",
    "PICTURE_SUFFIXES",
    "check_size",
    "decode_picture",
    "find_files",
    "is_dicom",
    "load_picture",
    "read_bytes",
]

MAX_PIXELS = 120_000_000
_MEGAPIXELS = MAX_PIXELS // 1_000_000
MAX_BYTES = 800_000_000
"""Room for an uncompressed 16-bit picture of `MAX_PIXELS`."""

# `check_size` comes first. This also stops a DICOM file that holds a larger JPEG than it declares.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)

# Pillow knows many more, and some of those run other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")


def load_picture(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """The picture in a JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF or DICOM file, as [y, x, RGB]."""
    try:
        return decode_picture(read_bytes(Path(path)))
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from error


def read_bytes(path: Path) -> bytes:
    """The content of a picture file, unless it is too large to be one."""
    return read_whole(path, MAX_BYTES)


def decode_picture(encoded: bytes | NDArray[np.uint8], *, naive: bool = False) -> NDArray[np.uint8]:
    """As `load_picture`, from memory. The same bytes always give the same pixels.

    `naive` heeds no colour code and clips any levels, which gives what a version 1 session saw.
    """
    content = bytes(encoded)
    if not content:
        raise ValueError("the file is empty")
    try:
        picture = _open(content)
        check_size(*picture.size)
        ImageOps.exif_transpose(picture, in_place=True)
        return np.array(_to_srgb(picture, naive))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"the picture is over the limit of {_MEGAPIXELS} megapixels") from error
    except UnidentifiedImageError as error:
        raise ValueError(
            "not a picture, or its header is damaged "
            "(JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF and DICOM can be read)"
        ) from error
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # Decoders answer damage with exceptions of many kinds.
        raise ValueError(f"the picture is damaged or truncated: {error}") from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"the picture, {width} x {height}, is over the limit of {_MEGAPIXELS} megapixels"
        )


def _open(content: bytes) -> Image.Image:
    if is_dicom(content):
        return _open_dicom(content)
    if content[4:8] == b"ftyp" and content[8:12] in _HEIF_BRANDS:
        from pi_heif import HeifImageFile

        heif: Image.Image = HeifImageFile(io.BytesIO(content))
        return heif
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def _open_dicom(content: bytes) -> Image.Image:
    from pydicom.pixels.processing import apply_color_lut

    from dermaflow.imaging.dicom import read_dicom_file

    dataset = read_dicom_file(io.BytesIO(content))
    if "PixelData" not in dataset:
        raise ValueError("the DICOM file holds no picture")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise ValueError(f"the DICOM file holds {frames} frames; export them as single pictures")
    check_size(dataset.Columns, dataset.Rows)
    values, white = dataset.pixel_array, 2**dataset.BitsStored - 1
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
        white = np.iinfo(values.dtype).max
    elif dataset.PhotometricInterpretation == "MONOCHROME1":
        values = white - values
    picture = Image.fromarray(_to_8_bits(values, white))
    picture.info["icc_profile"] = dataset.get("ICCProfile")
    return picture


def _to_srgb(picture: Image.Image, naive: bool) -> Image.Image:
    profile = picture.info.get("icc_profile")
    gamut = None if profile or naive else named_gamut(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these.
        values, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
        if not naive and np.count_nonzero(values > 1.5 * white) > values.size / 100:
            raise ValueError(f"the picture's levels do not run from 0 to {white}: save it as 8-bit")
        picture = Image.fromarray(_to_8_bits(values, white))
    opacity = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    if picture.mode not in ("RGB", "L", "CMYK"):
        picture = picture.convert("L" if picture.mode in ("1", "LA") else "RGB")
    if profile and (transform := _transform_to_srgb(profile, picture.mode)):
        picture = transform.apply(picture)
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if gamut:
        picture = picture.filter(to_srgb_filter(gamut))
    if opacity:  # Over black, as is the surround of a dermatoscope's field.
        picture = Image.composite(picture, Image.new("RGB", picture.size), opacity)
    return picture


def _to_8_bits(values: NDArray[Any], white: int) -> NDArray[np.uint8]:
    scaled: NDArray[np.float32] = np.nan_to_num(values.astype(np.float32) * (255 / white))
    return scaled.round().clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=8)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a damaged or unfit profile, which viewers ignore too."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        # sRGB profiles go by many names, so ask what this one does.
        colours = np.mgrid[:256:51, :256:51, :256:51].T.reshape(1, -1, 3)
        changed = transform.apply(Image.fromarray(colours.astype(np.uint8)))
        if np.abs(np.asarray(changed) - colours).max() <= 1:
            return None
    return transform
