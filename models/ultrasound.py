"""Classifies B-mode pictures: a fixed encoder gives features, and a small network reads them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.npz import read_npz
from dermaflow.imaging.ultrasound.blocks import suspicion
from dermaflow.imaging.ultrasound.echoes import Grey
from dermaflow.models.reading import softmax
from dermaflow.models.session import open_network
from dermaflow.models.ultrasound_card import ENCODER, WEIGHTS, Architecture, UltrasoundCard

Values = NDArray[np.float64]

PAPER_SHAPE = 1024, 384
DINO_SIDE, DINO_PATCH = 224, 14


class SingularValues:
    """The paper's features: the 384 singular values of the picture's DCT.

    An orthonormal DCT leaves singular values unchanged, so they are the roots of the eigenvalues
    of the picture's own Gram matrix. The encoder is that one product, exact in integers.
    """

    def __init__(self, encoder: Path, threads: int = 1) -> None:
        from scipy.linalg import lapack

        self._lapack = lapack
        self._gram = open_network(encoder, threads)

    def __call__(self, pixels: Grey) -> Values:
        if pixels.shape != PAPER_SHAPE:
            pixels = _resized(pixels, *PAPER_SHAPE)
        [gram] = self._gram.run(None, {"lines": cv2.transpose(pixels), "pixels": pixels})
        _, diagonal, beside, _, _ = self._lapack.ssytrd(gram.T, lwork=8 * len(gram), overwrite_a=1)
        eigenvalues, _ = self._lapack.ssterf(diagonal, beside)
        values: Values = np.sqrt(np.maximum(eigenvalues[::-1], 0), dtype=np.float64)
        return values


class DinoFeatures:
    """DINOv2's summary of the picture, its mean patch, and its mean echo-poor patch."""

    def __init__(self, encoder: Path, threads: int = 1) -> None:
        self._encoder = open_network(encoder, threads)

    def __call__(self, pixels: Grey) -> Values:
        picture = _resized(pixels, DINO_SIDE, DINO_SIDE)
        [[tokens]] = self._encoder.run(None, {"pictures": picture[None]})
        patches, weights = tokens[1:], suspicion(picture, DINO_PATCH).ravel() ** 2 + 1e-6
        pooled = tokens[0], patches.mean(axis=0), np.average(patches, axis=0, weights=weights)
        return np.concatenate(pooled, dtype=np.float64)


FEATURES: dict[Architecture, type[SingularValues | DinoFeatures]] = {
    "ultrasound-svd": SingularValues,
    "ultrasound-dinov2": DinoFeatures,
}


def activations(inputs: Values, layers: Sequence[Values]) -> list[Values]:
    """The inputs, each hidden layer's tanh, then the logits. A layer's last row is its bias."""
    outputs = [inputs]
    for number, layer in enumerate(layers, 1):
        sums = outputs[-1] @ layer[:-1] + layer[-1]
        outputs.append(sums if number == len(layers) else np.tanh(sums))
    return outputs


class UltrasoundModel:
    """A folder that `dermaflow train` wrote."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        self.card = UltrasoundCard.read(folder)
        self._features = FEATURES[self.card.architecture](folder / ENCODER, threads)
        self._layers = _read_layers(folder / WEIGHTS, len(self.card.classes))

    def probabilities(self, pixels: Grey) -> dict[str, float]:
        shares = softmax(activations(self._features(pixels), self._layers)[-1])
        return dict(zip(self.card.classes, shares.round(4).tolist(), strict=True))


def _read_layers(path: Path, classes: int) -> list[Values]:
    try:
        layers = list(read_npz(path).values())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    sound = (
        each.ndim == 2 and each.dtype.kind == "f" and np.isfinite(each).all() for each in layers
    )
    if not (layers and all(sound) and layers[-1].shape[1] == classes):
        raise ValueError(f"{path} does not hold a network for the card's {classes} classes")
    return layers


def _resized(pixels: Grey, height: int, width: int) -> Grey:
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
