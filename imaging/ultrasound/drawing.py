"""Draws a B-mode picture at its true proportions, with a scale bar and what was found in it."""

from typing import Literal, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import Grey

ColourMap = Literal["grey", "skin", "hot", "viridis"]
Colour = tuple[int, int, int]

LONG_SIDE = 1024
WHITE, CYAN, AMBER, MAGENTA = (255, 255, 255), (80, 220, 255), (255, 200, 40), (255, 70, 160)
FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.55
SKIN_STOPS = {
    0: (0, 0, 0),
    90: (0, 20, 0),
    160: (0, 200, 0),
    195: (40, 90, 255),
    220: (255, 50, 40),
    240: (255, 255, 0),
    255: WHITE,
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
        # Each axis may shrink or grow, and only area averaging shrinks speckle without aliasing.
        least = min(width, lines), min(height, samples)
        grey = cv2.resize(cv2.resize(pixels, least, interpolation=cv2.INTER_AREA), self._size)
        self.rgb: NDArray[np.uint8] = palette(colour_map).take(cast(Grey, grey), axis=0)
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

    def caliper(self, line: int, top: int, floor: int, label: str, closed: bool) -> None:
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
        self._label(label, x, y1 + 24, AMBER)

    def _scale_bar(self, sample_mm: float | None, line_mm: float | None) -> None:
        """An upright bar, with a foot of the same length if the width too has a scale."""
        left, bottom = 14, self._size[1] - 14
        if not sample_mm:
            self._label("no scale: spacing unknown", 0, bottom, WHITE)
            return
        pixels_per_mm = self._scale[1] / sample_mm
        fitting = [mm for mm in (0.2, 0.5, 1, 2, 5, 10, 20) if mm * pixels_per_mm < bottom / 3]
        length_mm = max(fitting, default=0.1)
        length = round(length_mm * pixels_per_mm)
        corners = [(left, bottom - length), (left, bottom), (left + length, bottom)]
        cv2.polylines(self.rgb, [np.array(corners if line_mm else corners[:2])], False, WHITE, 2)
        text = f"{length_mm:g} mm" + ("" if line_mm else " deep; width not to scale")
        self._label(text, 0, bottom - 10, WHITE)

    def _label(self, text: str, centre: int, baseline: int, colour: Colour) -> None:
        """Text on a dark plate, kept inside the picture and clear of the scale bar."""
        (width, height), descent = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
        x = max(24, min(centre - width // 2, self._size[0] - width - 6))
        y = max(height + 3, min(baseline, self._size[1] - 8))
        self.rgb[y - height - 3 : y + descent, x - 3 : x + width + 3] //= 4
        cv2.putText(self.rgb, text, (x, y), FONT, FONT_SCALE, colour, 1, cv2.LINE_AA)
