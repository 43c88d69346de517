"""Fits a small network by cross-entropy and scaled conjugate gradient, as the paper does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from dermaflow.models.reading import softmax
from dermaflow.models.ultrasound import Values, activations

PATIENCE = 6
"""Steps without a better score on val, after which early stopping ends the fit."""


@dataclass(frozen=True)
class Examples:
    features: Values
    classes: NDArray[np.intp]
    class_count: int


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]
    decays: tuple[float, ...]
    """Weight decays to try. Without decay, the fit is stopped early instead."""
    epochs: int
    mirrored: bool
    """Whether each training picture is also shown left to right."""


def fit(recipe: Recipe, train: Examples, val: Examples, seed: int) -> list[Values]:
    """The layers that do best on `val`. They take features as they come, unscaled."""
    mean, spread = train.features.mean(axis=0), train.features.std(axis=0)
    spread += 0.1 * np.median(spread) + 1e-9
    train, val = (replace(each, features=(each.features - mean) / spread) for each in (train, val))
    fits = [_fit(recipe, decay, train, val, seed) for decay in recipe.decays]
    first, *rest = min(fits, key=lambda layers: cross_entropy(layers, val)[0])
    weights = first[:-1] / spread[:, None]
    return [np.vstack([weights, first[-1] - mean @ weights]), *rest]


def _fit(recipe: Recipe, decay: float, train: Examples, val: Examples, seed: int) -> list[Values]:
    sizes = train.features.shape[1], *recipe.hidden, train.class_count
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    ends = np.cumsum([rows * columns for rows, columns in shapes])[:-1]

    def unpack(flat: Values) -> list[Values]:
        return [p.reshape(shape) for p, shape in zip(np.split(flat, ends), shapes, strict=True)]

    def cost(flat: Values) -> tuple[float, Values]:
        loss, gradients = cross_entropy(unpack(flat), train, decay)
        return loss, np.concatenate(gradients, axis=None)

    rng = np.random.default_rng(seed)
    best = np.concatenate([rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes], axis=None)
    lowest, failures = np.inf, 0
    for weights in islice(scaled_conjugate_gradient(cost, best), recipe.epochs):
        loss = -np.inf if decay else cross_entropy(unpack(weights), val)[0]
        if loss <= lowest:
            best, lowest, failures = weights, loss, 0
        elif (failures := failures + 1) >= PATIENCE:
            break
    return unpack(best)


def cross_entropy(
    layers: Sequence[Values], examples: Examples, decay: float = 0
) -> tuple[float, list[Values]]:
    """The mean loss, and its gradient for each layer."""
    *inputs, logits = activations(examples.features, layers)
    rows = np.arange(len(logits))
    error = softmax(logits)
    loss = -float(np.log(error[rows, examples.classes] + 1e-300).mean())
    error[rows, examples.classes] -= 1
    error /= len(rows)
    gradients = []
    for layer, given in zip(layers[::-1], inputs[::-1], strict=True):
        loss += decay / 2 * float(np.square(layer[:-1]).sum())
        gradients.append(np.vstack([given.T @ error + decay * layer[:-1], error.sum(axis=0)]))
        if given is not inputs[0]:
            error = error @ layer[:-1].T * (1 - given**2)
    return loss, gradients[::-1]


def scaled_conjugate_gradient(
    cost: Callable[[Values], tuple[float, Values]], weights: Values
) -> Iterator[Values]:
    """Yields the weights after each step that lowers the cost, until it has converged.

    Møller's method (Neural Networks 6, 1993): conjugate directions, with the curvature along each
    taken by a finite difference and damped as far as the quadratic model proves untrustworthy.
    """
    loss, gradient = cost(weights)
    direction, damping = -gradient, 5e-7
    while np.linalg.norm(gradient) > 1e-6 and damping < 1e15:
        if direction @ gradient >= 0:
            direction = -gradient
        length2, descent = float(direction @ direction), float(-direction @ gradient)
        nudge = 5e-5 / np.sqrt(length2)
        curvature = float(direction @ (cost(weights + nudge * direction)[1] - gradient) / nudge)
        if curvature + damping * length2 <= 0:
            damping = -2 * curvature / length2
        curvature += damping * length2
        trial = weights + descent / curvature * direction
        trial_loss, trial_gradient = cost(trial)
        trust = 2 * curvature * (loss - trial_loss) / descent**2
        if trust >= 0.75:
            damping /= 4
        elif trust < 0.25:
            damping += curvature * (1 - trust) / length2
        if trust > 0:
            conjugacy = trial_gradient @ (trial_gradient - gradient) / descent
            weights, loss, gradient = trial, trial_loss, trial_gradient
            direction = conjugacy * direction - gradient
            yield weights
