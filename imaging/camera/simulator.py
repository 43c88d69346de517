"""A hand-held dermatoscope over painted lesions."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.camera.lesions import PIXELS_PER_MM, paint_lesion

_FIELD_MM = 12.5
"""The shorter side of the view."""
_REACH = 0.07
"""How far the hand strays, as a share of the view's shorter side."""
_LIFT_S = 0.2
"""The view is out of focus for this long before and after a change of lesion."""
_NOISE_ROWS = 64


class Dermatoscope:
    """Renders the view at any moment. The next lesion is painted ahead, on another thread."""

    def __init__(self, width: int, height: int, seed: int = 0, dwell_s: float = 8) -> None:
        self._size = (width, height)
        self._seed = seed
        self._dwell_s = dwell_s
        self.mm_per_pixel = _FIELD_MM / min(width, height)
        self._margin = math.ceil(_REACH * min(width, height))
        self._painter = ThreadPoolExecutor(1)
        self._scenes: dict[int, Future[NDArray[np.uint8]]] = {}

        rng = np.random.default_rng(seed)
        self._phases = rng.uniform(0, 2 * np.pi, (2, 4))
        self._noise = rng.integers(0, 4, (2 * _NOISE_ROWS, width, 3), np.uint8)
        self._lamp = _vignette(width, height)
        self._scene(0).result()

    def render(self, time_s: float, out: NDArray[np.uint8]) -> None:
        """Writes the view into `out`, as [y, x, RGB]. It depends on nothing but seed and time."""
        number, held_s = int(time_s // self._dwell_s), time_s % self._dwell_s
        scene = self._scene(number).result()
        if held_s > self._dwell_s / 2:
            self._scene(number + 1)
        self._scenes = {n: kept for n, kept in self._scenes.items() if n - number in (0, 1)}

        width, height = self._size
        x, y = (self._margin * (1 + self._hand(time_s))).round().astype(int)
        view = scene[y : y + height, x : x + width]
        if held_s > self._dwell_s - _LIFT_S or (number and held_s < _LIFT_S):
            view = _defocus(view, out)

        # Strip by strip, so that the second pass finds its pixels in the cache.
        shifts = np.random.default_rng([self._seed, round(time_s * 1e6)])
        for top in range(0, height, _NOISE_ROWS):
            rows = slice(top, top + _NOISE_ROWS)
            strip = out[rows]
            cv2.multiply(view[rows], self._lamp[rows], strip, scale=1 / 255)
            cv2.add(strip, self._noise[shifts.integers(_NOISE_ROWS) :][: len(strip)], strip)

    def close(self) -> None:
        self._painter.shutdown(cancel_futures=True)

    def _hand(self, time_s: float) -> NDArray[np.float64]:
        """Where the hand is, from -1 to 1 in x and y: slow drift, with a tremor at 9 Hz."""
        hertz = np.array([0.11, 0.29, 1.3, 9])
        weights = np.array([0.62, 0.3, 0.06, 0.02])
        return np.asarray(np.sin(2 * np.pi * hertz * time_s + self._phases) @ weights)

    def _scene(self, number: int) -> Future[NDArray[np.uint8]]:
        if number not in self._scenes:
            self._scenes[number] = self._painter.submit(self._paint, number)
        return self._scenes[number]

    def _paint(self, number: int) -> NDArray[np.uint8]:
        size = [side + 2 * self._margin for side in self._size]
        width, height = (round(side * self.mm_per_pixel * PIXELS_PER_MM) for side in size)
        painted = paint_lesion(width, height, self._seed, number)
        method = cv2.INTER_CUBIC if size[0] > width else cv2.INTER_AREA
        return np.asarray(cv2.resize(painted, size, interpolation=method))


def _vignette(width: int, height: int) -> NDArray[np.uint8]:
    y, x = np.ogrid[-height:height:64j, -width:width:64j]
    gain = 255 * (1 - 0.3 * ((x**2 + y**2) / (width**2 + height**2)) ** 1.5)
    smooth = cv2.convertScaleAbs(cv2.resize(gain.astype(np.float32), (width, height)))
    return np.asarray(cv2.cvtColor(smooth, cv2.COLOR_GRAY2RGB))


def _defocus(view: NDArray[np.uint8], out: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = view.shape[:2]
    small = cv2.GaussianBlur(cv2.resize(view, (width // 8, height // 8)), (0, 0), height / 480)
    cv2.resize(small, (width, height), out)
    return out
