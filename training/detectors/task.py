"""What a detector learns from: whole pictures with their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from dermaflow.models.boxes import canvas_for, padded, scaled
from dermaflow.models.framing import Picture, crop
from dermaflow.training import augment
from dermaflow.training.detectors.recipes import DetectorRecipe
from dermaflow.training.samples import Sample, working_copy
from dermaflow.training.tasks import Task

Corners = NDArray[np.float64]
"""A row for each box, in fractions of the picture."""


@dataclass
class Detecting(Task):
    recipe: DetectorRecipe
    render: Callable[[Picture], Picture]
    """From white light to what the network sees."""
    start: Any = None
    """A YOLO to start from."""

    def network(self, pretrained: bool) -> Any:
        classes = len(self.pool.classes)
        if self.recipe.is_yolo:
            from dermaflow.training.detectors.yolo import yolo

            self._network: Any = yolo(self.recipe, classes, self.start)
        else:
            from dermaflow.training.detectors.ssd import ssd_lite, ssd_vgg

            build = ssd_vgg if self.recipe.kind == "SsdVgg" else ssd_lite
            self._network = build(self.recipe, classes, pretrained)
        return self._network

    def batch(self, samples: Sequence[Sample], rng: Generator) -> tuple[Tensor, Tensor]:
        """The targets have a row for each box: its picture's number, its class, its corners."""
        served = self.recipe.served("any", "")
        views = [self._view(sample, rng) for sample in samples]
        smalls = [self.render(scaled(picture, served)) for picture, *_ in views]
        height, width = np.max([small.shape[:2] for small in smalls], 0).tolist()
        pictures, targets = [], []
        for number, (small, (_, boxes, labels)) in enumerate(zip(smalls, views, strict=True)):
            small, boxes = _flipped(small, boxes, rng)
            canvas, left, top = padded(small, *canvas_for(width, height, served))
            pictures.append(canvas)
            corners = boxes * np.tile(small.shape[1::-1], 2) + (left, top, left, top)
            targets += [(number, label, *box) for label, box in zip(labels, corners, strict=True)]
        rows = np.array(targets, np.float32).reshape(-1, 6)
        return torch.from_numpy(np.stack(pictures)), torch.from_numpy(rows)

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        loss: Tensor = self._network.loss(output, targets)
        return loss

    def _view(self, sample: Sample, rng: Generator) -> tuple[Picture, Corners, list[int]]:
        picture, mask = working_copy(sample)
        height, width = picture.shape[:2]
        marks = [mark for mark in sample.marks(mask) if mark.label in self.pool.classes]
        labels = [self.pool.classes.index(mark.label) for mark in marks]
        boxes = np.array([mark.box for mark in marks]).reshape(-1, 4)
        if self.recipe.as_published:
            return picture, boxes, labels
        served = self.recipe.served("any", "")
        if rng.random() < 0.04:
            return self.pool.skin(scaled(picture, served).shape[1::-1], rng), boxes[:0], []
        zoom = min(1, rng.uniform(0.75, 1.1))
        corner = np.tile(rng.uniform(0, 1 - zoom, 2), 2)
        moved = (boxes - corner) / zoom
        # A crop that would cut a lesion in half is not made.
        if (_areas(moved.clip(0, 1)) > 0.6 * _areas(moved)).all():
            region = (corner + np.array([0, 0, zoom, zoom])) * np.tile([width, height], 2)
            picture, boxes = crop(picture, tuple(region)), moved.clip(0, 1)
        picture = scaled(picture, served)
        return augment.recolour(picture, rng) if rng.random() < 0.3 else picture, boxes, labels


def _flipped(picture: Picture, boxes: Corners, rng: Generator) -> tuple[Picture, Corners]:
    boxes = boxes.copy()
    for axis, edges in ((0, [1, 3]), (1, [0, 2])):
        if rng.random() < 0.5:
            picture = np.flip(picture, axis)
            boxes[:, edges] = 1 - boxes[:, edges[::-1]]
    return picture, boxes


def _areas(boxes: Corners) -> NDArray[np.float64]:
    areas: NDArray[np.float64] = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return areas
