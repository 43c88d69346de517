"""Restages still pictures as frames of live video, to see whether a model's answers hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from dermaflow.models.framing import Picture, extent, resize
from dermaflow.training import augment
from dermaflow.training.samples import Sample, working_copy

WIDTH, HEIGHT = 1280, 720
Staged = tuple[Picture, Picture]
"""A frame and its mask."""
Stage = Callable[[Picture, Picture], Staged]


def has_skin_to_spare(sample: Sample) -> bool:
    if not sample.outlined:
        return False
    picture, mask = _outlined(sample)
    return bool(mask.any()) and augment.plain_skin(picture, mask) is not None


def film(sample: Sample, stage: Stage) -> tuple[Sample, Picture]:
    """The staged frame, and the sample with its outline moved to match."""
    frame, mask = stage(*_outlined(sample))
    contours, _ = cv2.findContours(mask // 128, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = tuple(tuple(map(tuple, (c[:, 0] / mask.shape[::-1]).tolist())) for c in contours)
    return replace(sample, mask_path=None, boxes=(), polygons=polygons), frame


def bare_skin(sample: Sample) -> Picture:
    return _backdrop(*_outlined(sample))


def two_lesions(left: Sample, right: Sample) -> Picture:
    frame, outlines = bare_skin(left), np.zeros((HEIGHT, WIDTH), np.uint8)
    for sample, across in ((left, 0.25), (right, 0.75)):
        _place(frame, outlines, *_outlined(sample), 0.4, (across, 0.5))
    return frame


def side_by_side(left: Sample, right: Sample) -> Picture:
    """Two whole pictures, with their skin matched and blended where they meet."""
    width, blend = HEIGHT * 4 // 3, HEIGHT // 8
    first, second = (resize(working_copy(each)[0], width, HEIGHT) for each in (left, right))
    gains = np.median(first[:, -blend:], (0, 1)) / np.median(second[:, :blend] + 1.0, (0, 1))
    second = cast(Picture, cv2.transform(second, np.diag(gains)))
    fade = np.linspace(0, 1, blend)[:, None]
    seam = (1 - fade) * first[:, -blend:] + fade * second[:, :blend]
    return np.hstack([first[:, :-blend], seam.astype(np.uint8), second[:, blend:]])


def _wide(picture: Picture, mask: Picture) -> Staged:
    height, width = mask.shape
    half = width * HEIGHT / WIDTH / 2
    region = 0, height / 2 - half, width, height / 2 + half
    return augment.warp(picture, region, (WIDTH, HEIGHT)), augment.warp(
        mask, region, (WIDTH, HEIGHT)
    )


def _ringed(picture: Picture, mask: Picture) -> Staged:
    height, width = mask.shape
    half = height * WIDTH / HEIGHT / 2
    region = width / 2 - half, 0, width / 2 + half, height
    frame, mask = (augment.warp(plane, region, (WIDTH, HEIGHT)) for plane in (picture, mask))
    light = augment.field_of_view((WIDTH, HEIGHT), 0.55 * HEIGHT, 0.05 * HEIGHT)
    return augment.shade(frame, light), mask * (light > 127)


def _small_and_off_centre(picture: Picture, mask: Picture) -> Staged:
    frame, outlines = _backdrop(picture, mask), np.zeros((HEIGHT, WIDTH), np.uint8)
    _place(frame, outlines, picture, mask, 0.25, (0.78, 0.32))
    return frame, outlines


def _compressed(picture: Picture, mask: Picture) -> Staged:
    frame, mask = _wide(picture, mask)
    noise = 4 * np.random.default_rng(0).standard_normal(frame.shape, np.float32)
    return augment.compress(np.clip(frame + noise, 0, 255).astype(np.uint8), 35), mask


def _other_colours(picture: Picture, mask: Picture) -> Staged:
    return cast(Picture, cv2.transform(picture, np.diag([0.8, 0.9, 1.0]))), mask


SCENES: dict[str, Stage] = {
    "as taken": lambda picture, mask: (picture, mask),
    "16:9": _wide,
    "dark ring": _ringed,
    "small, off centre": _small_and_off_centre,
    "noise and JPEG": _compressed,
    "cold, dim light": _other_colours,
}


def _outlined(sample: Sample) -> Staged:
    return cast(Staged, working_copy(sample))


def _backdrop(picture: Picture, mask: Picture) -> Picture:
    skin = cast(Picture, augment.plain_skin(picture, mask))
    width = mask.shape[1]
    return augment.warp(skin, (0, 0, width, width * HEIGHT / WIDTH), (WIDTH, HEIGHT))


def _place(
    frame: Picture,
    outlines: Picture,
    picture: Picture,
    mask: Picture,
    share: float,
    centre: tuple[float, float],
) -> None:
    """Grafts the lesion in, with its longer side at `share` of the frame's height."""
    x0, y0, x1, y1 = extent(mask)
    scale = min(share * HEIGHT / max(x1 - x0, y1 - y0), 2)
    size = round(mask.shape[1] * scale), round(mask.shape[0] * scale)
    at = round(centre[0] * WIDTH), round(centre[1] * HEIGHT)
    augment.graft(frame, outlines, resize(picture, *size), resize(mask, *size), at)
