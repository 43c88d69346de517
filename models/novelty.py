"""How far a lesion's features lie from those of every class that the model was trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.npz import read_npz

SHRINKAGE = 0.05


@dataclass(frozen=True)
class Familiar:
    """A Gaussian for each class, with one covariance, over features of unit length."""

    whitening: NDArray[np.float32]
    centres: NDArray[np.float32]

    @classmethod
    def fit(cls, features: NDArray[np.float32], labels: NDArray[np.str_]) -> Self:
        features = _unit(features)
        names, index = np.unique(labels, return_inverse=True)
        means = np.stack([features[labels == name].mean(0) for name in names])
        variances, axes = np.linalg.eigh(np.cov((features - means[index]).T))
        whitening = axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-12)
        return cls(whitening.astype(np.float32), (means @ whitening).astype(np.float32))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            arrays = read_npz(path)
            return cls(arrays["whitening"], arrays["centres"])
        except (ValueError, KeyError) as error:
            raise ValueError(f"{path} holds no features of training pictures: {error}") from error

    def write(self, path: Path) -> None:
        np.savez(path, whitening=self.whitening, centres=self.centres)

    def distance(self, features: NDArray[np.float32]) -> float:
        """The Mahalanobis distance to the nearest class."""
        return float(np.linalg.norm(_unit(features) @ self.whitening - self.centres, axis=1).min())


def _unit(features: NDArray[np.float32]) -> NDArray[np.float32]:
    unit: NDArray[np.float32] = features / np.linalg.norm(features, axis=-1, keepdims=True)
    return unit
