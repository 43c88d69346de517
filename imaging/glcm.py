"""Texture features from the grey-level co-occurrence matrix (GLCM) of vertical neighbours."""

import cv2
import numpy as np
from numpy.typing import NDArray

FEATURES = (
    "contrast",
    "energy",
    "homogeneity",
    "correlation",
    "difference_entropy",
    "inertia",
    "dissimilarity",
    "difference_variance",
)
_GAPS = np.arange(256.0)


def features(grey: NDArray[np.uint8]) -> NDArray[np.float64]:
    """`FEATURES` of the symmetric, normalised matrix at 90°, one pixel apart, with 256 levels.

    The definitions are scikit-image's or, for the two that it lacks, Haralick's. Inertia is
    another name for contrast. Only energy needs the matrix itself: the rest follow from the
    histogram of differences, and the variance.
    """
    if len(grey) < 2:
        raise ValueError("a co-occurrence matrix needs a picture of two rows or more")
    upper, lower = grey[:-1], grey[1:]
    pairs = upper.size
    counts = cv2.calcHist([upper, lower], [0, 1], None, [256, 256], [0, 256, 0, 256])
    energy = cv2.norm(cv2.add(counts, cv2.transpose(counts))) / (2 * pairs)
    gaps, levels = _histogram(cv2.absdiff(upper, lower)), _histogram(upper) + _histogram(lower)
    gaps, levels = gaps / pairs, levels / (2 * pairs)
    variance = levels @ (_GAPS - levels @ _GAPS) ** 2
    contrast, dissimilarity = gaps @ _GAPS**2, gaps @ _GAPS
    seen = gaps[gaps > 0]
    return np.array(
        [
            contrast,
            energy,
            gaps @ (1 / (1 + _GAPS**2)),
            1 - contrast / (2 * variance) if variance else 1,
            -seen @ np.log(seen),
            contrast,
            dissimilarity,
            contrast - dissimilarity**2,
        ]
    )


def _histogram(grey: cv2.typing.MatLike) -> NDArray[np.float64]:
    return cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel().astype(np.float64)
