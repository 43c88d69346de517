"""Draws a finding on the frame that it came from."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dermaflow.imaging.drawing import SLATE, WHITE, label, label_height, text_size
from dermaflow.protocols import Detection, EnhancedFrame, Frame, GaborDetection, Lesion

Rgb = NDArray[np.uint8]

_PANEL_SIDE = 800
_GAP = 4
# Found in no lesion, and suggesting no verdict as green or red would.
_OUTLINE = (64, 224, 255)


def draw(frame: Frame, finding: Detection) -> Rgb:
    """Side by side: white light, and the SAVE rendering, heat map and Gabor picture, if any."""
    white_light = _fit(frame.pixels)
    panels = {"White light": white_light}
    if isinstance(frame, EnhancedFrame):
        title = "SAVE" if frame.mode == "save" else f"SAVE {frame.mode}"
        panels[title + ("" if frame.calibrated else ", uncalibrated")] = _fit(frame.enhanced)
    if finding.heat_map is not None:
        panels["What drove the answer"] = with_heat(white_light, finding.heat_map)

    height, width = white_light.shape[:2]
    if isinstance(finding, GaborDetection) and finding.gabor is not None:
        stretched = cv2.resize(finding.gabor, (width, height), interpolation=cv2.INTER_CUBIC)
        panels["Gabor magnitude"] = np.dstack([stretched] * 3)
    scale = np.array([width / frame.pixels.shape[1], height / frame.pixels.shape[0]])
    for lesion in finding.detections:
        _mark(white_light, lesion, scale)

    page = Image.new("RGB", (len(panels) * (width + _GAP) - _GAP, height), SLATE)
    size = text_size(page.width) * 9 // 10
    for index, (title, panel) in enumerate(panels.items()):
        page.paste(Image.fromarray(panel), (index * (width + _GAP), 0))
        corner = (index * (width + _GAP) + size // 2, height - label_height(size) - size // 2)
        label(page, title, corner, size)
    if len(finding.detections) > 1:
        for number, lesion in enumerate(finding.detections, 1):
            x, y = (scale * lesion.box[:2]).round().astype(int).tolist()
            label(page, str(number), (x, y - label_height(size)), size)
    return np.array(page)


def _fit(rgb: Rgb) -> Rgb:
    """A copy of one size for every camera, so that the lines and lettering suit it."""
    scale = _PANEL_SIDE / max(rgb.shape[:2])
    size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, size, interpolation=method))


def _mark(panel: Rgb, lesion: Lesion, scale: NDArray[np.float64]) -> None:
    box = lesion.corners
    # The box's dark edge keeps it visible on pale skin.
    strokes = (box, SLATE, 2), (box, WHITE, 1), (lesion.outline, _OUTLINE, 2)
    for points, colour, thickness in strokes:
        if points:
            sixteenths = (((np.array(points) + 0.5) * scale - 0.5) * 16).round().astype(np.int32)
            cv2.polylines(panel, [sixteenths], True, colour, thickness, cv2.LINE_AA, shift=4)


def with_heat(rgb: Rgb, heat_map: NDArray[np.uint8]) -> Rgb:
    """Over grey, so that the map's colours are not taken for the lesion's."""
    grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    heat = cv2.resize(heat_map, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    colours = cv2.cvtColor(cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    return np.asarray(cv2.addWeighted(grey, 0.5, colours, 0.55, 0))
