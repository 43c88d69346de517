"""Lesion and skin pixels from a labelled data set."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dermaflow.imaging.save import contrast
from dermaflow.imaging.save.srgb import Pixels
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.samples import Sample, working_copy


def read_pairs(
    data: Path, names: Sequence[str], limit: int, tell: Callable[[str], None]
) -> list[Pixels]:
    """`contrast.sample` of each named split, from at most `limit` pictures spread through it."""
    samples = splits.complete(read_dataset(data, tell))
    found = []
    for name in names:
        outlined = [sample for sample in samples if sample.split == name and sample.outlined]
        if not outlined:
            raise ValueError(f"{data} has no picture with a mask or an outline in the split {name}")
        chosen = np.linspace(0, len(outlined) - 1, min(limit, len(outlined))).round().astype(int)
        found.append(contrast.sample(_load([outlined[index] for index in chosen])))
    return found


def _load(samples: list[Sample]) -> Iterator[tuple[Pixels, Pixels]]:
    for sample in samples:
        picture, mask = working_copy.__wrapped__(sample)  # Each is read once: do not keep it.
        if mask is not None:
            yield picture, mask
