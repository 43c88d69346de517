"""Fits, on `val`, all that stands between a network's logits and a referral."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import bdtr, log_softmax

from dermaflow.models.card import MALIGNANT, Card, Tier, TierName
from dermaflow.models.reading import conclude
from dermaflow.training.survey import Seen

SENSITIVITY = 0.95
CONFIDENCE = 0.9
"""A threshold that met `SENSITIVITY` only on average would fall short for half of all models."""
NOVEL_SHARE = 0.02
"""The share of ordinary pictures that may be called uncertain for being unfamiliar."""
PRIOR_POWER = 0.5
"""1 keeps the data set's class mix as the prior, and 0 makes all classes equally likely."""


def calibrate(card: Card, tier: TierName, seen: Sequence[Seen]) -> Tier:
    """The tier with its temperature, offsets and threshold set."""
    seen = [one for one in seen if one.sample.label in card.classes]
    labels = [one.sample.label for one in seen]
    logits = np.array([one.sightings[0].logits for one in seen], float)
    temperature, offsets = fit_scaling(logits, np.array([card.classes.index(n) for n in labels]))
    scaled = card.tiers[tier].model_copy(
        update={
            "temperature": round(temperature, 4),
            "offsets": dict(zip(card.classes, offsets.round(4).tolist(), strict=True)),
        }
    )
    card = card.model_copy(update={"tiers": {tier: scaled}})
    readings = [conclude(one.sightings, card, tier) for one in seen]
    malignancy = np.array([r.lesions[0].malignancy or 0 if r.lesions else 0 for r in readings])
    cancers, melanomas = malignancy[np.isin(labels, MALIGNANT)], malignancy[np.equal(labels, "MEL")]
    threshold = min(threshold_for(cancers), threshold_for(melanomas) if len(melanomas) else 1, 0.5)
    return scaled.model_copy(update={"threshold": threshold})


def fit_scaling(
    logits: NDArray[np.float64], truth: NDArray[np.int_]
) -> tuple[float, NDArray[np.float64]]:
    """The temperature and offsets that make `truth` likeliest. Few pictures move them little."""
    counts = Counter(truth.tolist())
    weights = np.array([counts[index] ** (PRIOR_POWER - 1) for index in truth])
    weights = weights / weights.mean()

    def cost(x: NDArray[np.float64]) -> float:
        scaled = log_softmax(logits / np.exp(x[0]) + x[1:], axis=1)
        return float(-weights @ scaled[np.arange(len(truth)), truth] + 2 * x @ x)

    best = minimize(cost, np.zeros(1 + logits.shape[1])).x
    return math.exp(best[0]), best[1:]


def threshold_for(scores: NDArray[np.float64], sensitivity: float = SENSITIVITY) -> float:
    """The highest threshold that, with `CONFIDENCE`, `sensitivity` of scores like these reach.

    It goes by their ranks, and so needs no model of their spread. Fewer than 45 scores cannot give
    that confidence: the lowest still gives 95% on average, and below 19 all is referred.
    """
    count, missed = len(scores), 1 - sensitivity
    if missed * (count + 1) < 1:
        return 0.0
    rank = np.sum(bdtr(np.arange(count), count, missed) <= 1 - CONFIDENCE)
    return float(np.sort(scores)[max(rank - 1, 0)])


def novelty_limit(distances: Sequence[float]) -> float:
    return round(float(np.quantile(distances, 1 - NOVEL_SHARE, method="higher")), 3)
