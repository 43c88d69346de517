"""Pictures on their way to the page, each in one packet with whatever is drawn on it.

A packet is four bytes that give the length of a JSON header, the header, and then JPEG files. An
outline travels in the header of its own picture, so it cannot be drawn on another.
"""

import json
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.clinic.drawing.dermoscopy import with_heat
from dermaflow.protocols import BMode, Detection, EnhancedFrame, Finding, Frame, Sonogram

Pixels = NDArray[np.uint8]
Header = dict[str, Any]

JPEG_QUALITY = 90
ENLARGEMENT = 1.1
"""A picture may be this much smaller than its place on the screen."""


def pack(header: Header, pictures: Mapping[str, Pixels] | None = None) -> bytes:
    files = {name: _jpeg(pixels) for name, pixels in (pictures or {}).items()}
    text = json.dumps(
        header | {"files": {name: len(file) for name, file in files.items()}}
    ).encode()
    return b"".join([len(text).to_bytes(4, "big"), text, *files.values()])


def picture_packet(
    picture: Frame | BMode, finding: Finding | None, width: int, **header: Any
) -> bytes:
    origin = picture.origin
    header |= {
        "size": picture.pixels.shape[1::-1],
        "captured_ms": origin.time_ns / 1e6,
        "simulated": origin.simulated,
        "scored": finding is not None,
    }
    if isinstance(picture, BMode):
        made = picture.acquisition
        header |= {"mm": [made.line_mm, made.sample_mm], "frequency_mhz": made.frequency_mhz}
        header |= _sonogram(finding, picture) if isinstance(finding, Sonogram) else {}
        return pack(header, {"plain": _shrink_depth(picture, width)})
    pictures = {"plain": shrink(picture.pixels, width)}
    header["mm"] = [picture.mm_per_pixel] * 2
    if isinstance(picture, EnhancedFrame):
        pictures["enhanced"] = shrink(picture.enhanced, width)
        header |= {"mode": picture.mode, "calibrated": picture.calibrated}
    if isinstance(finding, Detection):
        header["outlines"] = [lesion.outline or lesion.corners for lesion in finding.detections]
        if finding.heat_map is not None:
            pictures["heat"] = with_heat(pictures["plain"], finding.heat_map)
    return pack(header, pictures)


def shrink(pixels: Pixels, width: int) -> Pixels:
    """By halves, which is six times quicker than by any other factor. The page does the rest."""
    while pixels.shape[1] // 2 * ENLARGEMENT >= width and pixels.shape[0] > 1:
        half = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, half, interpolation=cv2.INTER_AREA))
    return pixels


def _shrink_depth(image: BMode, width: int) -> Pixels:
    """A scan has more samples than the screen has rows, and speckle aliases unless averaged."""
    (samples, lines), made = image.pixels.shape, image.acquisition
    known = made.sample_mm and made.line_mm and samples * made.sample_mm / (lines * made.line_mm)
    size = min(lines, width), min(samples, max(1, round(width * (known or 1))))
    return np.asarray(cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA))


def _sonogram(finding: Sonogram, image: BMode) -> Header:
    header = finding.model_dump(include={"status", "reason", "lesions", "caveat"})
    if finding.surface is not None:
        header["surface"] = finding.surface.tolist()
    if finding.outlines is not None:
        mask = (finding.outlines > 0).view(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_KCOS)
        scale = np.divide(image.pixels.shape, mask.shape)[::-1]
        header["outlines"] = [((each[:, 0] + 0.5) * scale).round(1).tolist() for each in contours]
    return header


def _jpeg(pixels: Pixels) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
