"""Lettering for the pictures that people look at."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

SLATE: Colour = (22, 26, 32)
WHITE: Colour = (242, 244, 247)
GREY: Colour = (182, 190, 200)
AMBER: Colour = (255, 196, 61)

_NARROWEST_CAPTION = 480


def captioned(
    rgb: NDArray[np.uint8], lines: Sequence[str], *, simulated: bool
) -> NDArray[np.uint8]:
    """`rgb` above a strip of text, whose first line stands out. Long lines are wrapped."""
    height, width = rgb.shape[0], max(rgb.shape[1], _NARROWEST_CAPTION)
    size = text_size(width)
    margin = size

    rows = []
    y = height + margin * 3 // 4
    for index, line in enumerate(lines):
        font, colour = (_font(size), GREY) if index else (_font(size * 5 // 4, bold=True), WHITE)
        for text in _wrap(line, width - 2 * margin, font.getlength):
            rows.append((y, text, font, colour))
            y += round(font.size * 1.45)

    page = Image.new("RGB", (width, y + margin // 2 if rows else height), SLATE)
    page.paste(Image.fromarray(rgb), ((width - rgb.shape[1]) // 2, 0))
    pen = ImageDraw.Draw(page)
    for y, text, font, colour in rows:
        pen.text((margin, y), text, colour, font)
    if simulated:  # On the picture itself, so that cropping the caption does not remove it.
        mark_simulated(page)
    return np.array(page)


def mark_simulated(picture: Image.Image) -> None:
    size = text_size(picture.width)
    label(picture, "SIMULATED", (picture.width - size // 2, size // 2), size, "right", SLATE, AMBER)


def label(
    picture: Image.Image,
    text: str,
    top: tuple[int, int],
    size: int,
    corner: Literal["left", "right"] = "left",
    ink: Colour = WHITE,
    ground: Colour = SLATE,
) -> None:
    """Draws `text` on a plate, whose left or right top corner is at `top`, inside the picture."""
    font = _font(size, bold=True)
    width, height = round(font.getlength(text)) + size, label_height(size)
    x = max(0, min(top[0] - width * (corner == "right"), picture.width - width))
    y = max(0, min(top[1], picture.height - height))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((x, y, x + width, y + height), size // 4, ground)
    pen.text((x + width / 2, y + height / 2), text, ink, font, anchor="mm")


def label_height(size: int) -> int:
    return size * 8 // 5


def text_size(width: int) -> int:
    """A size of type, in pixels, that is legible when a picture this wide fills a window."""
    return max(16, round(width / 85))


def _wrap(line: str, room: float, length: Callable[[str], float]) -> Iterator[str]:
    rest = " ".join(line.split())
    while rest:
        starts = [rest[:count] for count in range(1, min(len(rest), int(room)) + 1)]
        end = max(1, bisect(starts, room, key=length))
        if end < len(rest) and (space := rest.rfind(" ", 0, end + 1)) > 0:
            end = space
        yield rest[:end]
        rest = rest[end:].lstrip()


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, borrowed from Matplotlib without the half second that importing it takes."""
    spec = find_spec("matplotlib")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("captions need matplotlib, for its fonts")
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf" / name, size)
