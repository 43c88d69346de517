"""Drawn pictures of what a dermatoscope sees when it is not on skin."""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.training.quality.effects import HEIGHT, Rgb, Rng, to_bytes

Field = NDArray[np.float32]

WIDTH = 600
_Y, _X = np.indices((HEIGHT, WIDTH), np.float32)


def cloth(rng: Rng) -> Rgb:
    along, across = _axes(rng, wobble=rng.uniform(0, 3))
    period = _between(rng, 4, 50) / (2 * np.pi)
    warp, weft = np.sin(along / period), np.sin(across / period * rng.choice([1, 1, 0.5, 1.4]))
    weaves = (warp * weft, (warp + weft) / 2, np.maximum(warp, weft), warp, np.sign(warp))
    threads = weaves[rng.integers(len(weaves))] + rng.uniform(0, 0.5) * _noise(rng, 2)
    folds = rng.uniform(0, 0.15) * _noise(rng, 90, 300)
    return _dyed(rng, 1 + rng.uniform(0.06, 0.4) * threads + folds)


def wood(rng: Rng) -> Rgb:
    along, _ = _axes(rng, wobble=_between(rng, 1, 25))
    rings = np.sin(along / _between(rng, 1.5, 12)) + 0.5 * np.sin(along / _between(rng, 1, 4))
    shade = 1 + rng.uniform(0.04, 0.2) * (rings + _noise(rng, 3, 150) * rng.random())
    return _dyed(rng, shade, rng.uniform(110, 235) * np.array([1, 0.72, rng.uniform(0.3, 0.6)]))


def text(rng: Rng) -> Rgb:
    paper = rng.uniform(190, 255) - rng.uniform(0, 25, 3) if rng.random() < 0.7 else _colour(rng)
    page = _dyed(rng, 1 + 0.02 * _noise(rng, 200), paper)
    ink = (rng.uniform(0, 90, 3) if paper.mean() > 110 else rng.uniform(180, 255, 3)).tolist()
    size = _between(rng, 0.4, 3.5)
    letters = list(string.ascii_letters + string.digits + " " * 12)
    for y in np.arange(30 * size, HEIGHT, size * rng.uniform(28, 70)):
        words = "".join(rng.choice(letters, rng.integers(8, 90)))
        cv2.putText(page, words, (20, int(y)), cv2.FONT_HERSHEY_SIMPLEX, size, ink, 1 + int(size))
    return page


def clutter(rng: Rng) -> Rgb:
    scene = _dyed(rng, 1 + 0.1 * _noise(rng, 300))
    for _ in range(int(_between(rng, 3, 40))):
        corner, other = rng.integers(0, (WIDTH, HEIGHT), (2, 2)).tolist()
        colour = _colour(rng).tolist()
        match rng.integers(4):
            case 0:
                cv2.circle(scene, corner, int(rng.integers(10, 120)), colour, -1, cv2.LINE_AA)
            case 1:
                cv2.line(scene, corner, other, colour, int(rng.integers(2, 25)), cv2.LINE_AA)
            case _:
                cv2.rectangle(scene, corner, other, colour, -1)
    return scene


def static(rng: Rng) -> Rgb:
    """Noise of any grain, with each channel its own."""
    grain = _between(rng, 1, 40) if rng.random() < 0.6 else 1
    channels = np.dstack([_noise(rng, grain) for _ in range(3)])
    mean = _colour(rng) if rng.random() < 0.5 else 128
    return to_bytes(mean + rng.uniform(25, 90) * channels)


def speckle(rng: Rng) -> Rgb:
    """Like an ultrasound picture, in grey or sepia."""
    grain = _between(rng, 1.5, 6)
    echo = np.hypot(_noise(rng, grain, grain * 2.5), _noise(rng, grain, grain * 2.5))
    layers = np.exp(0.5 * _noise(rng, 35, 250) - _Y / rng.uniform(250, 2000))
    return _dyed(rng, np.sqrt(echo * layers), 140 * (1 - rng.random() * np.array([0, 0.2, 0.5])))


def surface(rng: Rng) -> Rgb:
    """A wall, a glove or a drape: little texture, and no skin colour."""
    hsv = np.array([[[rng.uniform(30, 115), rng.uniform(40, 255), rng.uniform(70, 250)]]])
    colour = cv2.cvtColor(to_bytes(hsv), cv2.COLOR_HSV2RGB)[0, 0].astype(np.float64)
    shade = rng.uniform(0, 0.15) * _noise(rng, 200) + 0.04 * _noise(rng, _between(rng, 1, 12))
    return _dyed(rng, 1 + shade, colour)


def glow(rng: Rng) -> Rgb:
    """Flesh that is lit from within, such as a finger over the lens, or the back of an eye."""
    shade = 1 + rng.uniform(0.03, 0.12) * _noise(rng, 200) + 0.01 * _noise(rng, 6)
    for strength in rng.uniform(-0.35, 0.35, rng.integers(3)):
        x, y = rng.uniform(0, (WIDTH, HEIGHT))
        shade += strength * np.exp(-((np.hypot(_X - x, _Y - y) / _between(rng, 25, 120)) ** 2))
    for _ in range(rng.integers(5)):
        vessels = _noise(rng, _between(rng, 100, 400)) / _between(rng, 0.01, 0.04)
        shade *= 1 - rng.uniform(0.05, 0.3) * np.exp(-np.minimum(vessels**2, 20))
    green = rng.uniform(0.2, 0.5)
    colour = rng.uniform(150, 255) * np.array([1, green, green * rng.uniform(0.3, 0.85)])
    return _dyed(rng, shade, colour)


Scene = Callable[[Rng], Rgb]
SCENES: tuple[Scene, ...] = cloth, wood, text, clutter, static, speckle, surface, glow


def _between(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _colour(rng: Rng) -> NDArray[np.float64]:
    grey = rng.uniform(50, 235)
    return grey + rng.random() * (rng.uniform(0, 255, 3) - grey)


def _noise(rng: Rng, high: float, wide: float | None = None) -> Field:
    cells = round(HEIGHT / high) + 1, round(WIDTH / (wide or high)) + 1
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))


def _axes(rng: Rng, wobble: float) -> tuple[Field, Field]:
    angle = rng.uniform(0, np.pi) if rng.random() < 0.6 else 0
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return cos * _X + sin * _Y + wobble * _noise(rng, 140), cos * _Y - sin * _X


def _dyed(rng: Rng, shade: Field, colour: NDArray[np.float64] | None = None) -> Rgb:
    colour = _colour(rng) if colour is None else colour
    return np.asarray(cv2.merge([to_bytes(shade * float(level)) for level in colour]))
