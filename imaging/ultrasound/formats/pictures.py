"""B-mode that a scanner has already drawn: pictures, and DICOM images and clips."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.ultrasound.echoes import Echoes, check_size, stated_spacing, to_grey

PLANAR, TISSUE, CENTIMETRES = 1, 1, 3
DOPPLER_REGIONS = {2, 3, 4}
"""Colour flow, pulsed wave and continuous wave (DICOM PS3.3, C.8.5.5.1.2)."""


def read_picture(path: Path) -> Iterator[Echoes]:
    """A picture's dots per inch say nothing of the tissue, so it has no spacing."""
    yield Echoes(to_grey(load_picture(path)), "brightness")


def is_ultrasound_dicom(path: Path) -> bool:
    try:
        return bool(_header(path).get("Modality") == "US")
    except Exception:  # Whichever reader gets the file will say what is wrong with it.
        return False


def read_dicom(path: Path) -> Iterator[Echoes]:
    try:
        yield from _dicom_frames(path)
    except (ValueError, OSError):
        raise
    except Exception as error:  # pydicom answers damage with exceptions of many kinds.
        raise ValueError(f"the DICOM file is truncated or cannot be decoded: {error}") from error


def _header(path: Path) -> Any:
    from dermaflow.imaging.dicom import read_dicom_file

    with path.open("rb") as file:
        return read_dicom_file(file, stop_before_pixels=True)


def _dicom_frames(path: Path) -> Iterator[Echoes]:
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import get_expected_length, iter_pixels

    header = _header(path)
    if header.get("Modality") != "US":
        raise ValueError(f"the DICOM modality is {header.get('Modality')}, not ultrasound (US)")
    check_size(header.Rows, header.Columns, frames=int(header.get("NumberOfFrames") or 1))
    syntax = header.file_meta.TransferSyntaxUID
    if not syntax.is_compressed and path.stat().st_size < get_expected_length(header):
        raise ValueError("the file is truncated: it is shorter than its pixels")
    window, sample_mm, line_mm = _tissue_region(header)
    kilohertz = header.get("TransducerFrequency")
    for frame in iter_pixels(path):
        if header.PhotometricInterpretation == "PALETTE COLOR":
            frame = apply_color_lut(frame, header)
            frame = (frame >> 8 * (frame.itemsize - 1)).astype(np.uint8)
        elif header.PhotometricInterpretation == "MONOCHROME1":
            frame = 2**header.BitsStored - 1 - frame
        yield Echoes(
            to_grey(np.atleast_3d(frame)[window]),
            "brightness",
            sample_mm,
            line_mm,
            frequency_mhz=kilohertz / 1000 if kilohertz else None,
        )


def _tissue_region(header: Any) -> tuple[tuple[slice, slice], float | None, float | None]:
    """The part of the screen that shows tissue, and its spacing down and across."""
    regions = header.get("SequenceOfUltrasoundRegions", [])
    if any(region.RegionDataType in DOPPLER_REGIONS for region in regions):
        raise ValueError("the DICOM file holds Doppler data: export plain B-mode")
    for region in regions:
        if (region.RegionSpatialFormat, region.RegionDataType) != (PLANAR, TISSUE):
            continue
        x0, x1 = region.RegionLocationMinX0, region.RegionLocationMaxX1
        y0, y1 = region.RegionLocationMinY0, region.RegionLocationMaxY1
        if x1 > header.Columns or y1 > header.Rows:
            break  # The picture was resized or cropped since, so the scale cannot be trusted.
        window = np.s_[y0 : y1 + 1, x0 : x1 + 1]
        if {region.PhysicalUnitsXDirection, region.PhysicalUnitsYDirection} != {CENTIMETRES}:
            return window, None, None
        down, across = stated_spacing(10 * region.PhysicalDeltaY, 10 * region.PhysicalDeltaX)
        return window, down, across
    down, across = stated_spacing(*map(float, header.get("PixelSpacing") or (1, 1)))
    return np.s_[:, :], down, across
