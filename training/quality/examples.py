"""Makes the examples that the quality gate learns from."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.camera.lesions import paint_lesion
from dermaflow.imaging.pictures import PICTURE_SUFFIXES, find_files, load_picture
from dermaflow.imaging.save import Enhancer
from dermaflow.imaging.tables import read_table
from dermaflow.training.quality import effects
from dermaflow.training.quality.effects import Rgb, Rng
from dermaflow.training.quality.scenes import SCENES


@dataclass(frozen=True)
class Example:
    kind: str
    rgb: Rgb
    not_skin: bool = False
    blurred: bool | None = None
    """None where it does not matter."""


def dermoscopy_files(data: Path, split: str) -> list[Path]:
    table = read_table(data / "labels.csv", expect=["image"])
    pairs = zip(table.texts("image"), table.texts("split"), strict=True)
    return [data / "images" / f"{image}.jpg" for image, its_split in pairs if its_split == split]


def skin_beside_lesion(file: Path, rgb: Rgb) -> Rgb | None:
    mask = file.parent.parent / "masks" / f"{file.stem}.png"
    return effects.plain_skin(rgb, load_picture(mask)[..., 0] > 0) if mask.exists() else None


def other_pictures(folders: Sequence[Path], *, held_out: bool) -> Iterator[Rgb]:
    """The pictures in `folders`, less icons and copies. A fifth are held out, by their content."""
    seen = set()
    for file in find_files(folders, PICTURE_SUFFIXES):
        with suppress(OSError, ValueError):
            if file.stat().st_size < 10_000 or (key := zlib.crc32(file.read_bytes())) in seen:
                continue
            seen.add(key)
            if (key % 5 == 0) == held_out and min((rgb := load_picture(file)).shape[:2]) >= 200:
                yield effects.resized(rgb, 700) if min(rgb.shape[:2]) > 700 else rgb


def of_skin(files: Sequence[Path], tones: NDArray[np.float64], rng: Rng) -> Iterator[Example]:
    """Each picture as it is, varied, and blurred; the skin beside it; and a few simulated."""

    def varied(rgb: Rgb) -> Rgb:
        if rng.random() < 0.35:  # Mostly from the dark end, which the pictures lack.
            rgb = effects.toned(rgb, tones[int(len(tones) * rng.random() ** 4)])
        return effects.through_a_camera(rgb, rng)

    for number, file in enumerate(files):
        rgb = load_picture(file)
        yield Example("real", rgb, blurred=False)
        yield Example("varied", varied(effects.cropped(rgb, rng, 0.6)), blurred=False)
        blurred = _blurred(effects.cropped(rgb, rng, 0.85), rng)
        yield Example("blurred", varied(blurred), blurred=True)
        if (plain := skin_beside_lesion(file, rgb)) is not None:
            yield Example("plain skin", varied(effects.cropped(plain, rng, 1)), blurred=False)
        if number % 3 == 0:
            yield Example("inset", varied(effects.inset(rgb, rng)), blurred=False)
        if number % 12 == 1:
            pair = [
                effects.resized(part)[:450, :450] for part in (rgb, load_picture(files[number - 1]))
            ]
            yield Example("two lesions", varied(np.hstack(pair)), blurred=False)
        if number % 6 == 0:  # So that glare is called glare.
            yield Example("glare", effects.with_glare(varied(rgb), rng, rng.uniform(0.01, 0.4)))
            yield Example("glare", effects.scaled(rgb, rng.uniform(1.2, 2.2)))
        if number % 4 == 1:
            yield from _in_false_colours(varied(effects.cropped(rgb, rng, 0.8)), number // 4, rng)
        if number % 20 == 0:
            painted = paint_lesion(667, 500, seed=1000, number=int(rng.integers(2**31)))
            yield Example("simulated", effects.through_a_camera(painted, rng), blurred=False)


def of_other_things(
    pictures: Iterator[Rgb], tones: NDArray[np.float64], rng: Rng, crops: int, drawings: int
) -> Iterator[Example]:
    def varied(rgb: Rgb) -> Rgb:
        # In the colour of skin, wherever there is a pattern left to tell it by.
        if rng.random() < 0.3 and rgb[::8, ::8, 1].std() > 10:
            grey = np.repeat(rgb[..., 1:2], 3, axis=2)
            pink = np.array([215, 160, 160]) + rng.normal(0, 12, 3)
            colour = pink if rng.random() < 0.5 else tones[rng.integers(len(tones))]
            rgb = effects.toned(grey if rng.random() < 0.5 else rgb, colour)
        if rng.random() < 0.25:
            rgb = effects.defocused(rgb, rng.uniform(0.5, 2.5))
        return effects.through_a_camera(rgb, rng)

    for rgb in pictures:
        for _ in range(crops):
            yield Example("other", varied(effects.cropped(rgb, rng, 0.3)), not_skin=True)
    for scene in SCENES * drawings:
        yield Example(scene.__name__, varied(effects.cropped(scene(rng), rng, 0.9)), not_skin=True)


def _in_false_colours(rgb: Rgb, number: int, rng: Rng) -> Iterator[Example]:
    """Skin as a model for white light must not be given it."""
    yield Example("rendered", _renderers()[number % 4].enhance(rgb), not_skin=True)
    red, _, blue = rgb.mean((0, 1))
    if number % 2 and red > 1.2 * blue:  # Swapped, a lilac picture would still look real.
        yield Example("swapped", rgb[..., ::-1].copy(), not_skin=True)
    elif number % 2 == 0:
        tinted = rgb[..., 1:2] * rng.normal((1.15, 0.95, 0.9), 0.06)
        yield Example("tinted grey", np.clip(tinted, 0, 255).astype(np.uint8), not_skin=True)


@cache
def _renderers() -> list[Enhancer]:
    default = Enhancer.default()
    return [default, Enhancer("paper"), default, Enhancer("contrast")]


def _blurred(rgb: Rgb, rng: Rng) -> Rgb:
    strength = np.exp(rng.uniform(0, 1.5))
    if rng.random() < 0.4:
        return effects.smeared(rgb, 14 * strength, rng.uniform(0, np.pi))
    return effects.defocused(rgb, 3 * strength, disc=rng.random() < 0.4)
