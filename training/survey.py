"""Runs the serving code over labelled pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import InputKind
from dermaflow.models.framing import Picture, network_input
from dermaflow.models.reading import Sighting
from dermaflow.models.serving import Model
from dermaflow.training.samples import Sample

if TYPE_CHECKING:
    from dermaflow.imaging.save import Enhancer

T = TypeVar("T")


@dataclass(frozen=True)
class Seen:
    sample: Sample
    width: int
    height: int
    sightings: list[Sighting]


def survey(model: Model, samples: Sequence[Sample], doing: str) -> list[Seen]:
    model.card.check_rendering(rendering(model.card.input))
    return [look(model, sample, load_picture(sample.path)) for sample in progress(samples, doing)]


def look(model: Model, sample: Sample, pixels: Picture) -> Seen:
    sightings = model.look(pixels, _enhanced(model.card.input, pixels))
    return Seen(sample, pixels.shape[1], pixels.shape[0], sightings)


def progress(items: Sequence[T], doing: str) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, doing, console=console, transient=True, disable=not console.is_terminal)


def rendering(kind: InputKind) -> str | None:
    """The SAVE rendering that training and evaluation give to a model of this input."""
    return None if kind == "rgb" else _enhancer().rendering


def renderer(kind: InputKind) -> Callable[[Picture], Picture]:
    return lambda pixels: np.dstack(network_input(kind, pixels, _enhanced(kind, pixels)))


def _enhanced(kind: InputKind, pixels: Picture) -> Picture | None:
    return None if kind == "rgb" else _enhancer().enhance(pixels)


@cache
def _enhancer() -> "Enhancer":
    from dermaflow.imaging.save import Enhancer

    return Enhancer.default()
