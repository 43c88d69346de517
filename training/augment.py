"""What other cameras, other skin and live video do to a picture."""

from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from dermaflow.models.framing import ALIASING_RATIO, Picture, Region, crop, extent, resize

MELANIN_ABSORPTION = np.array([0.75, 1.0, 1.2])
"""Relative loss in the red, green and blue of sRGB as skin gets darker."""


def warp(
    picture: Picture,
    region: Region,
    size: tuple[int, int],
    degrees: float = 0,
    border: int = cv2.BORDER_REFLECT,
) -> Picture:
    """`region`, turned about its centre, as a picture of `size`. It may reach past the edges."""
    x0, y0, x1, y1 = region
    finer = 1 + (max((x1 - x0) / size[0], (y1 - y0) / size[1]) > ALIASING_RATIO)
    width, height = finer * size[0], finer * size[1]
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    linear = turn * ((x1 - x0) / width, (y1 - y0) / height)
    shift = np.array([x0 + x1 - 1, y0 + y1 - 1]) / 2 - linear @ (width - 1, height - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = np.column_stack([linear, shift])
    large = cv2.warpAffine(picture, matrix, (width, height), flags=flags, borderMode=border)
    return resize(cast(Picture, large), *size)


def recolour(picture: Picture, rng: Generator) -> Picture:
    """Another white balance, exposure, tone curve and saturation; now and then, darker skin."""
    gains = np.exp(rng.normal(0, 0.06, 3) + rng.normal(-0.03, 0.12))
    if rng.random() < 0.08:
        gains *= np.exp(-rng.uniform(0.2, 0.8) * MELANIN_ABSORPTION)
    gamma = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    levels = np.linspace(0, 1, 256)[:, None]
    curves = np.clip(255 * gains * 0.65 * (levels / 0.65) ** gamma, 0, 255).astype(np.uint8)
    saturation = np.exp(rng.normal(0, 0.18))
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    return cast(Picture, cv2.transform(cv2.LUT(picture, curves[None]), mix))


def field_of_view(size: tuple[int, int], radius: float, softness: float) -> Picture:
    """255 inside a dermatoscope's round field, 0 outside. Both lengths are in pixels."""
    width, height = size
    x = np.arange(width, dtype=np.float32) - (width - 1) / 2
    y = np.arange(height, dtype=np.float32)[:, None] - (height - 1) / 2
    lit = np.clip((radius - np.sqrt(x * x + y * y)) / softness + 0.5, 0, 1)
    return cast(Picture, (255 * lit).astype(np.uint8))


def shade(picture: Picture, light: Picture) -> Picture:
    return cast(Picture, cv2.multiply(picture, cv2.merge([light] * 3), scale=1 / 255))


def compress(picture: Picture, quality: int) -> Picture:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cast(Picture, cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


def degrade(picture: Picture, rng: Generator) -> Picture:
    """Softness or sharpening, sensor noise and JPEG, each some of the time."""
    if rng.random() < 0.25:
        soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.2))
        share = rng.choice([1, -0.7])
        picture = cast(Picture, cv2.addWeighted(soft, share, picture, 1 - share, 0))
    if rng.random() < 0.15:
        noise = rng.standard_normal(picture.shape, np.float32) * rng.uniform(1, 5)
        picture = np.clip(picture + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        picture = compress(picture, int(rng.integers(50, 95)))
    return picture


def plain_skin(picture: Picture, mask: Picture) -> Picture | None:
    """The widest strip beside the lesion, or None where the lesion leaves too little."""
    height, width = mask.shape
    x0, y0, x1, y1 = extent(mask)
    gap = 0.05 * width
    # Corners are left out: they are often vignetted.
    top, bottom, left, right = 0.12 * height, 0.88 * height, 0.15 * width, 0.85 * width
    strips = [
        (0, top, x0 - gap, bottom),
        (x1 + gap, top, width, bottom),
        (left, 0, right, y0 - gap),
        (left, y1 + gap, right, height),
    ]
    breadths = [min(s[2] - s[0], s[3] - s[1]) for s in strips]
    return crop(picture, strips[np.argmax(breadths)]) if max(breadths) > 0.15 * width else None


def blot(rng: Generator, side: int = 96) -> tuple[Picture, Picture]:
    """A drawn lesion with no inner structure, and its mask. Blue nevi and nodules can look so."""
    angles = np.linspace(0, 2 * np.pi, 48)[:, None]
    waves = np.sin(angles * np.arange(2, 6) + rng.uniform(0, 7, 4)) @ rng.uniform(0, 1, (4, 1))
    radii = side * rng.uniform(0.15, 0.33) * (1 + rng.uniform(0, 0.12) * waves)
    border = side / 2 + radii * np.hstack([np.cos(angles), np.sin(angles)])
    mask = np.zeros((side, side), np.uint8)
    cv2.fillPoly(mask, [border.astype(np.int32)], (255,))
    depth = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.3, 3))[..., None] / 255
    kept = np.exp(-rng.uniform(0.3, 1.7) * MELANIN_ABSORPTION * rng.uniform(0.7, 1.3, 3))
    return (200 * (1 - depth + depth * kept)).astype(np.uint8), mask


def graft(
    scene: Picture, outlines: Picture, picture: Picture, mask: Picture, centre: tuple[int, int]
) -> None:
    """Blends `picture` into `scene` about its `mask`, matching the skin, and marks `outlines`."""
    height, width = mask.shape
    x, y = centre[0] - width // 2, centre[1] - height // 2
    x0, y0 = max(x, 0), max(y, 0)
    x1, y1 = min(x + width, scene.shape[1]), min(y + height, scene.shape[0])
    there, here = np.s_[y0:y1, x0:x1], np.s_[y0 - y : y1 - y, x0 - x : x1 - x]

    away = cv2.distanceTransform((mask < 128).astype(np.uint8), cv2.DIST_L2, 3)
    reach = 0.2 * min(width, height)
    rows, columns = np.arange(height)[:, None], np.arange(width)
    inset = np.minimum(np.minimum(rows, rows[::-1]), np.minimum(columns, columns[::-1]))
    alpha = np.clip(np.minimum(1.3 - away / reach, 3 * inset / reach), 0, 1)[here][..., None]
    rim = ((away > 0.3 * reach) & (away < reach)).astype(np.uint8)
    own_skin = cv2.mean(picture, rim if rim.any() else None)[:3]
    gains = np.divide(cv2.mean(scene[there])[:3], np.maximum(own_skin, 1))
    scene[there] = np.clip(alpha * gains * picture[here] + (1 - alpha) * scene[there], 0, 255)
    outlines[there] = np.maximum(outlines[there], mask[here])
