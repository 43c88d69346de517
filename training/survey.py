"""Runs the serving code over labelled pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import DEFAULT_MODE, Enhancer
from dermaflow.imaging.save.modes import MODES
from dermaflow.models.card import Card, InputKind
from dermaflow.models.framing import Picture, network_input
from dermaflow.models.reading import Sighting
from dermaflow.models.serving import Model
from dermaflow.training.samples import Sample

T = TypeVar("T")


@dataclass(frozen=True)
class Seen:
    sample: Sample
    width: int
    height: int
    sightings: list[Sighting]


def survey(model: Model, samples: Sequence[Sample], doing: str) -> list[Seen]:
    model.card.check_rendering(rendering(model.card.input, mode_of(model.card)))
    return [look(model, sample, load_picture(sample.path)) for sample in progress(samples, doing)]


def look(model: Model, sample: Sample, pixels: Picture) -> Seen:
    sightings = model.look(pixels, _enhanced(model.card.input, mode_of(model.card), pixels))
    return Seen(sample, pixels.shape[1], pixels.shape[0], sightings)


def progress(items: Sequence[T], doing: str) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, doing, console=console, transient=True, disable=not console.is_terminal)


def rendering(kind: InputKind, mode: str = DEFAULT_MODE) -> str | None:
    """The SAVE rendering that training gives to a model of this input."""
    return None if kind == "rgb" else _enhancer(mode).rendering


def renderer(kind: InputKind, mode: str = DEFAULT_MODE) -> Callable[[Picture], Picture]:
    return lambda pixels: np.dstack(network_input(kind, pixels, _enhanced(kind, mode, pixels)))


def mode_of(card: Card) -> str:
    """A rendering's name starts with its mode's."""
    mode = (card.rendering or "").rpartition("-")[0]
    return mode if mode in MODES else DEFAULT_MODE


def _enhanced(kind: InputKind, mode: str, pixels: Picture) -> Picture | None:
    return None if kind == "rgb" else _enhancer(mode).enhance(pixels)


_enhancer = cache(Enhancer)
