"""Block maps: which parts of a B-mode picture, of any organ, are poor in echoes."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from dermaflow.imaging.ultrasound.echoes import Floats, Grey, Mask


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
    """How much darker each block is than the tissue at its depth."""
    level = cv2.GaussianBlur(block_means(pixels, block), (0, 0), 1)
    return cast(Floats, (np.median(level, axis=1, keepdims=True) - level) / (level.std() + 1e-3))


def echo_poor_map(pixels: Grey, block: int) -> Mask:
    """The default map where there is no skin to measure. It may be empty."""
    return suspicion(pixels, block) > 0.6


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
