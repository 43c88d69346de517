"""What each kind of network learns from: its batches and its loss."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from dermaflow.models.framing import Picture, resize
from dermaflow.training import networks
from dermaflow.training.backbones import create_backbone
from dermaflow.training.examples import NO_LESION, Pool, frame_view, lesion_view
from dermaflow.training.recipes import Recipe
from dermaflow.training.samples import Sample

T = TypeVar("T")


@dataclass
class Task:
    recipe: Recipe
    pool: Pool
    teachers: Sequence[Any] = field(default=(), kw_only=True)
    """Trained networks, for `teach` to ask."""

    def network(self, pretrained: bool) -> Any:
        raise NotImplementedError

    def batch(self, samples: Sequence[Sample], rng: Generator) -> tuple[Tensor, Tensor]:
        """Pictures and their targets."""
        raise NotImplementedError

    def teach(self, targets: Tensor) -> Tensor:
        """The targets to learn, once the batch is on the device."""
        return targets

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass
class Classifying(Task):
    render: Callable[[Picture], Picture]
    """From white light to what the network sees."""

    def network(self, pretrained: bool) -> Any:
        channels = self.render(np.zeros((1, 1, 3), np.uint8)).shape[2]
        body = create_backbone(
            self.recipe.backbone,
            pretrained=pretrained,
            num_classes=0,
            in_chans=channels,
            **self.recipe.options,
        )
        return getattr(networks, self.recipe.kind)(body, len(self.pool.classes))

    def batch(self, samples: Sequence[Sample], rng: Generator) -> tuple[Tensor, Tensor]:
        side = int(rng.choice(self.recipe.sides))
        drawn = _draw(lambda s, r: lesion_view(self.pool, s, side, r, self.render), samples, rng)
        views, targets = zip(*drawn, strict=True)
        return torch.from_numpy(np.stack(views)), torch.tensor(targets)

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        logits = output[0].float().mean(1)
        diagnosis = functional.cross_entropy(
            logits[:, :-1], targets, ignore_index=NO_LESION, label_smoothing=0.05, reduction="sum"
        )
        present = (targets != NO_LESION).float()
        presence = functional.binary_cross_entropy_with_logits(logits[:, -1], present)
        return diagnosis / len(targets) + presence


class Imitating(Classifying):
    """Learns its teachers' answers. It needs no label, so it can learn from blends as well."""

    TEMPERATURE = 2

    def batch(self, samples: Sequence[Sample], rng: Generator) -> tuple[Tensor, Tensor]:
        """The student's pictures, and the teachers': the same, but maybe finer."""
        pictures, _ = super().batch(samples, rng)
        views = pictures.numpy()
        for view, other in zip(views[::2], views[1::2], strict=False):
            share = rng.uniform(0, 0.5)
            view[:] = cv2.addWeighted(view, 1 - share, other, share, 0)
        side = self.recipe.student_side or views.shape[1]
        return torch.from_numpy(np.stack([resize(view, side, side) for view in views])), pictures

    @torch.no_grad()
    def teach(self, targets: Tensor) -> Tensor:
        return torch.stack([each(targets)[0].float().mean(1) for each in self.teachers]).mean(0)

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        logits, heat = output[0].float().mean(1), self.TEMPERATURE
        wanted = (targets[:, :-1] / heat).log_softmax(1)
        given = (logits[:, :-1] / heat).log_softmax(1)
        diagnosis = functional.kl_div(given, wanted, reduction="batchmean", log_target=True)
        present = targets[:, -1].sigmoid()
        presence = functional.binary_cross_entropy_with_logits(logits[:, -1], present)
        return heat**2 * diagnosis + presence


class Finding(Task):
    UNKNOWN = -1.0
    """The target throughout a frame whose lesion nobody outlined."""

    def network(self, pretrained: bool) -> Any:
        return networks.Finder(self.recipe.backbone, pretrained)

    def batch(self, samples: Sequence[Sample], rng: Generator) -> tuple[Tensor, Tensor]:
        width, height = self.recipe.sides
        drawn = _draw(lambda s, r: frame_view(self.pool, s, (width, height), r), samples, rng)
        targets = np.full((len(drawn), height // 2, width // 2), self.UNKNOWN, np.float32)
        for target, (_, mask) in zip(targets, drawn, strict=True):
            if mask is not None:
                target[:] = resize(mask, width // 2, height // 2) / 255
        return torch.from_numpy(np.stack([view for view, _ in drawn])), torch.from_numpy(targets)

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        odds = output.float()
        known = targets[:, 0, 0] != self.UNKNOWN
        truth, found = targets.clamp(min=0), odds.sigmoid()
        pixels = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
        dice = (2 * (found * truth).sum((1, 2)) + 20) / ((found + truth).sum((1, 2)) + 20)
        outlined = pixels.mean((1, 2)) + 1 - dice
        # Without an outline we still know that some of the middle of the frame is lesion.
        height, width = odds.shape[1:]
        middle = odds[:, height // 5 : -height // 5, width // 4 : -width // 4].flatten(1)
        somewhere = functional.softplus(-middle.topk(middle.shape[1] // 8).values).mean(1)
        return torch.where(known, outlined, 0.2 * somewhere).mean()


def _draw(
    example: Callable[[Sample, Generator], T], samples: Sequence[Sample], rng: Generator
) -> list[T]:
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        return list(threads.map(example, samples, rng.spawn(len(samples))))
