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
_ABOVE = (_GAPS[:255, None] + _GAPS < 256).astype(np.float32)


def features(grey: NDArray[np.uint8]) -> NDArray[np.float64]:
    """`FEATURES` of the symmetric, normalised matrix at 90°, one pixel apart, with 256 levels.

    The definitions are scikit-image's or, for the two that it lacks, Haralick's. Inertia is
    another name for contrast. All but energy follow from the sums of the matrix's
    rows and of its diagonals.
    """
    if len(grey) < 2:
        raise ValueError("a co-occurrence matrix needs a picture of two rows or more")
    upper, lower = grey[:-1], grey[1:]
    pairs = upper.size
    counts = cv2.calcHist([upper, lower], [0, 1], None, [256, 256], [0, 256, 0, 256])
    matrix = cv2.add(counts, cv2.transpose(counts))
    energy = cv2.norm(matrix) / (2 * pairs)
    levels = cv2.reduce(matrix, 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F).ravel() / (2 * pairs)
    # Read in rows of 257, each diagonal is a column. The last cell is left over.
    sheared = matrix.ravel()[:-1].reshape(255, 257)[:, :256] * _ABOVE
    gaps = cv2.reduce(sheared, 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F).ravel() / pairs
    gaps[0] = (gaps[0] + float(matrix[-1, -1]) / pairs) / 2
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
