"""What the Gabor-CNN learns from: whole grey pictures, their class and their outline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from dermaflow.imaging.gabor import ORIENTATIONS_DEG
from dermaflow.imaging.pictures import load_picture
from dermaflow.models.framing import Picture, crop, resize
from dermaflow.models.gabor import grey_at, inputs_of
from dermaflow.training.gabor.network import GaborCnn, Widths
from dermaflow.training.samples import Sample
from dermaflow.training.tasks import Finding


@lru_cache(maxsize=16384)
def grey_copy(sample: Sample, side: int) -> tuple[Picture, Picture | None]:
    """The sample's picture at twice the network's side, and its mask at once."""
    return grey_at(load_picture(sample.path), 2 * side), sample.mask(side, side)


@dataclass
class Screening(Finding):
    widths: Widths
    dropout: float
    gabor: bool
    plain: bool

    @property
    def side(self) -> int:
        return self.recipe.sides[0]

    def network(self, pretrained: bool) -> Any:
        planes = len(ORIENTATIONS_DEG) if self.gabor else 1
        return GaborCnn(planes, self.side, self.widths, self.dropout, self.plain)

    def batch(self, samples: Sequence[Sample], rng: Generator) -> Any:
        """The network's two inputs; and the classes and masks."""
        greys, masks = zip(*(self._view(sample, rng) for sample in samples), strict=True)
        classes = torch.tensor([self.pool.classes.index(sample.label) for sample in samples])
        return self.inputs(greys), (classes, torch.from_numpy(np.stack(masks)))

    def inputs(self, greys: Sequence[Picture]) -> tuple[Tensor, ...]:
        parts = zip(*(inputs_of(grey, self.gabor) for grey in greys), strict=True)
        return tuple(torch.from_numpy(np.stack(part)) for part in parts)

    def loss(self, output: Any, targets: Any) -> Tensor:
        (logits, odds), (classes, masks) = output, targets
        return functional.cross_entropy(logits.float(), classes) + super().loss(odds, masks) / 2

    def _view(self, sample: Sample, rng: Generator) -> tuple[Picture, Any]:
        side, half = self.side, self.side // 2
        grey, mask = grey_copy(sample, side)
        if not self.pool.outlined:
            mask = _darker_part(resize(grey, side, side))
        zoom = min(1, rng.uniform(0.75, 1.1))
        corner = rng.uniform(0, 1 - zoom, 2)
        region, turns, flip = np.r_[corner, corner + zoom], rng.integers(4), rng.choice([1, -1])

        def moved(picture: Picture, size: int) -> Picture:
            part = resize(crop(picture, tuple(region * len(picture))), size, size)
            return np.ascontiguousarray(np.rot90(part, int(turns))[::flip])

        unknown = np.full((half, half), self.UNKNOWN, np.float32)
        return moved(grey, side), unknown if mask is None else moved(mask, half) / np.float32(255)


def _darker_part(grey: Picture) -> Picture:
    """Otsu's threshold, which stands in for the masks of a data set that has none."""
    smooth = cv2.GaussianBlur(grey, (0, 0), len(grey) / 50)
    return np.asarray(cv2.threshold(smooth, 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1])
