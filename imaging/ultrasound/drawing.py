"""Draws a B-mode picture at its true proportions, with a scale bar and what was found in it."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dermaflow.imaging.drawing import AMBER, WHITE, Colour, label, label_height
from dermaflow.imaging.ultrasound import ColourMap
from dermaflow.imaging.ultrasound.bmode import resized
from dermaflow.imaging.ultrasound.echoes import Grey

LONG_SIDE = 1024
CYAN, MAGENTA = (80, 220, 255), (255, 70, 160)
TEXT_SIZE = 14
SKIN_STOPS = {
    0: (0, 0, 0),
    90: (0, 20, 0),
    160: (0, 200, 0),
    195: (40, 90, 255),
    220: (255, 50, 40),
    240: (255, 255, 0),
    255: (255, 255, 255),
}
"""False colours in the order that skin scanners use."""


def palette(name: ColourMap) -> NDArray[np.uint8]:
    """RGB for each of the 256 levels."""
    ramp = np.arange(256, dtype=np.uint8)
    if name == "grey":
        return np.column_stack([ramp] * 3)
    if name == "skin":
        channels = zip(*SKIN_STOPS.values(), strict=True)
        return np.array([np.interp(ramp, list(SKIN_STOPS), c) for c in channels], np.uint8).T
    code = {"hot": cv2.COLORMAP_HOT, "viridis": cv2.COLORMAP_VIRIDIS}[name]
    return cast(Grey, cv2.applyColorMap(ramp[:, None], code)[:, 0, ::-1])


class Canvas:
    """A picture of a scan, in `rgb`. Its methods take positions in lines and samples."""

    def __init__(
        self,
        pixels: Grey,
        sample_mm: float | None,
        line_mm: float | None,
        colour_map: ColourMap = "grey",
    ) -> None:
        samples, lines = pixels.shape
        if sample_mm and line_mm:
            aspect = lines * line_mm / (samples * sample_mm)
        else:
            aspect = max(lines / samples, 0.75)
        width = max(1, round(LONG_SIDE * min(aspect, 1)))
        height = max(1, round(LONG_SIDE / max(aspect, 1)))
        self._size = width, height
        self._scale = np.array([width / lines, height / samples])
        self.rgb: NDArray[np.uint8] = palette(colour_map).take(resized(pixels, self._size), axis=0)
        self._scale_bar(sample_mm, line_mm)

    def blocks(self, suspicious: Grey, block: int) -> None:
        """Tints the suspicious blocks."""
        width, height = self._size
        rows = (np.arange(height) / self._scale[1] // block).astype(int)
        columns = (np.arange(width) / self._scale[0] // block).astype(int)
        tinted = suspicious[rows][:, columns] > 0
        self.rgb[tinted] = self.rgb[tinted] * 0.8 + np.array(MAGENTA) * 0.2

    def curve(self, points: NDArray[np.int32]) -> None:
        line = (points * self._scale).round().astype(np.int32)
        cv2.polylines(self.rgb, [line], False, CYAN, 1, cv2.LINE_AA)

    def outline(self, mask: Grey) -> None:
        """Outlines a mask of any size that covers the whole frame."""
        smooth = cv2.blur(cv2.resize(mask, self._size), (5, 5))
        contours, _ = cv2.findContours(
            (smooth > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(self.rgb, contours, -1, AMBER, 1, cv2.LINE_AA)

    def caliper(self, line: int, top: int, floor: int, text: str, closed: bool) -> None:
        """A vertical caliper. One that is not `closed` ends in an arrow: there is more below."""
        x = round(line * self._scale[0])
        y0, y1 = round(top * self._scale[1]), round(floor * self._scale[1])
        barb = 0 if closed else 8
        strokes = [
            [(x - 6, y0), (x + 6, y0)],
            [(x, y0), (x, y1)],
            [(x - 6, y1 - barb), (x, y1), (x + 6, y1 - barb)],
        ]
        cv2.polylines(self.rgb, [np.array(stroke) for stroke in strokes], False, WHITE)
        self._label(text, x - 6, y1 + 8, AMBER)

    def _scale_bar(self, sample_mm: float | None, line_mm: float | None) -> None:
        """An upright bar, with a foot of the same length if the width too has a scale."""
        left, bottom = 14, self._size[1] - 14
        beside = left + 6, bottom - 6 - label_height(TEXT_SIZE)
        if not sample_mm:
            self._label("no scale: spacing unknown", *beside)
            return
        pixels_per_mm = self._scale[1] / sample_mm
        fitting = [mm for mm in (0.2, 0.5, 1, 2, 5, 10, 20) if mm * pixels_per_mm < bottom / 3]
        length_mm = max(fitting, default=0.1)
        length = round(length_mm * pixels_per_mm)
        corners = [(left, bottom - length), (left, bottom), (left + length, bottom)]
        cv2.polylines(self.rgb, [np.array(corners if line_mm else corners[:2])], False, WHITE, 2)
        text = f"{length_mm:g} mm" + ("" if line_mm else " deep; width not to scale")
        self._label(text, *beside)

    def _label(self, text: str, left: int, top: int, ink: Colour = WHITE) -> None:
        picture = Image.fromarray(self.rgb)
        label(picture, text, (left, top), TEXT_SIZE, ink=ink)
        self.rgb = np.array(picture)
