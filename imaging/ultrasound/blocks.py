"""Block maps: which parts of a B-mode picture, of any organ, are poor in echoes."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from dermaflow.imaging.ultrasound.echoes import Floats, Grey, Mask

GRID = 48
MIN_SPREAD = 16.0
"""Grey levels. Keeps the speckle of an even picture from being stretched into contrast."""
SUSPICIOUS = 1.75


def dct_activity(pixels: Grey, block: int) -> Floats:
    """The mean magnitude of each block's DCT, less its DC term (the paper's feature)."""
    whole = _whole_blocks(pixels, block).astype(np.float32)
    rows, columns = whole.shape[0] // block, whole.shape[1] // block
    basis = _dct_basis(block)
    across = whole.reshape(-1, block) @ basis.T
    magnitudes = np.matmul(
        basis, across.reshape(rows, block, -1), out=whole.reshape(rows, block, -1)
    )
    np.abs(magnitudes, out=magnitudes)
    magnitudes[:, 0, ::block] = 0
    sums = magnitudes.sum(axis=1).reshape(rows, columns, block).sum(axis=2)
    return cast(Floats, sums / (block**2 - 1))


def published_map(pixels: Grey, block: int) -> Mask:
    """The paper's segmentation: blocks whose activity is below Otsu's threshold."""
    activity = dct_activity(pixels, block)
    levels = (activity * (255 / max(float(activity.max()), 1e-6))).astype(np.uint8)
    threshold, _ = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    return levels <= threshold


def suspicion(pixels: Grey, block: int) -> Floats:
    """How far each block lies below brighter tissue on both sides, in standard deviations.

    Only its own depth is compared, so water, attenuation and the noise floor score nothing.
    A block that also has brighter tissue above and below it scores up to twice as much.
    """
    level = cv2.resize(pixels, (GRID, GRID), interpolation=cv2.INTER_AREA).astype(np.float32)
    level /= max(float(level.std()), MIN_SPREAD)
    cv2.GaussianBlur(level, (0, 0), 0.7, dst=level)

    def rim(axis: int) -> Floats:
        before = np.maximum.accumulate(level, axis)
        after = np.flip(np.maximum.accumulate(np.flip(level, axis), axis), axis)
        return cast(Floats, np.minimum(before, after))

    flanks = rim(1)
    hollow = cv2.GaussianBlur(flanks + np.minimum(flanks, rim(0)) - 2 * level, (0, 0), 1.5)
    size = -(-pixels.shape[1] // block), -(-pixels.shape[0] // block)
    return cast(Floats, cv2.resize(hollow, size))


def echo_poor_map(pixels: Grey, block: int) -> Mask:
    """The default map where there is no skin to measure. It may be empty."""
    return suspicion(pixels, block) > SUSPICIOUS


def covered_blocks(mask: Grey, shape: tuple[int, ...], block: int) -> Mask:
    """The blocks of a picture of `shape` that lie mostly inside `mask`, stretched over it."""
    stretched = cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_NEAREST)
    return block_means(cast(Grey, stretched), block) > 127


def block_means(pixels: Grey, block: int) -> Floats:
    whole = _whole_blocks(pixels, block)
    size = whole.shape[1] // block, whole.shape[0] // block
    return cv2.resize(whole, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _whole_blocks(pixels: Grey, block: int) -> Grey:
    """Mirrors the bottom and the right edge as far as the last blocks need."""
    below, beside = -pixels.shape[0] % block, -pixels.shape[1] % block
    return cast(Grey, cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REFLECT))


@cache
def _dct_basis(size: int) -> Floats:
    """The orthonormal DCT-II, one frequency to a row."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return cast(Floats, (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32))
