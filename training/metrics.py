"""Scores of a classifier and an outliner. Each is NaN where the pictures cannot give it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.models.framing import Region

Values = NDArray[Any]
Scores = Callable[[Values], Mapping[str, float]]
RESAMPLES = 500
ROUNDING = 1e-9


def mean(values: Values) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def roc(truth: Values, scores: Values) -> tuple[Values, Values]:
    """False and true positive rates as the threshold falls."""
    order = np.argsort(-scores, kind="stable")
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    hits, false_alarms = np.cumsum(truth[order]), np.cumsum(~truth[order])
    return (
        np.append(0, false_alarms[last_of_tie] / false_alarms[-1]),
        np.append(0, hits[last_of_tie] / hits[-1]),
    )


def auc(truth: Values, scores: Values) -> float:
    if truth.all() or not truth.any():
        return np.nan
    false_alarms, hits = roc(truth, scores)
    return float(np.trapezoid(hits, false_alarms))


def specificity_at(sensitivity: float, truth: Values, scores: Values) -> float:
    if truth.all() or not truth.any():
        return np.nan
    false_alarms, hits = roc(truth, scores)
    return float(1 - false_alarms[hits >= sensitivity][0])


def balanced_accuracy(truth: Values, answers: Values) -> float:
    return mean(np.array([mean(answers[truth == name] == name) for name in np.unique(truth)]))


def reliability(confidence: Values, correct: Values, bins: int = 10) -> tuple[Values, ...]:
    """For each bin of confidence that is not empty: its mean, its accuracy and its count."""
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    counts = np.bincount(index)
    used = counts > 0
    sums = (np.bincount(index, values)[used] for values in (confidence, correct))
    return *(total / counts[used] for total in sums), counts[used]


def calibration_error(confidence: Values, correct: Values) -> float:
    if not len(confidence):
        return np.nan
    claimed, achieved, counts = reliability(confidence, correct)
    return float(np.average(np.abs(claimed - achieved), weights=counts))


def dice(one: Values, other: Values) -> float:
    total = int(np.count_nonzero(one) + np.count_nonzero(other))
    return 2 * int(np.count_nonzero(np.logical_and(one, other))) / total if total else 1.0


def class_scores(name: str, truth: Values, answers: Values) -> dict[str, float]:
    wanted, said = truth == name, answers == name
    return {
        "precision": mean(wanted[said]),
        "recall": mean(said[wanted]),
        "f1": dice(wanted, said) if wanted.any() else np.nan,
    }


def pixel_rates(drawn: Values, truth: Values) -> tuple[float, float, float]:
    """Sensitivity, specificity and accuracy of a mask."""
    right = (drawn > 0) == truth
    return mean(right[truth]), mean(right[~truth]), mean(right.ravel())


def overlap(one: Region, other: Region) -> float:
    """Intersection over union."""
    across = max(0, min(one[2], other[2]) - max(one[0], other[0]))
    down = max(0, min(one[3], other[3]) - max(one[1], other[1]))
    areas = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (one, other))
    return across * down / (areas - across * down) if areas else 0.0


def match(found: Sequence[Region], truth: Sequence[Region], least_overlap: float) -> list[bool]:
    """Whether each box, taken in order, claims a true box that no earlier one did."""
    free, hits = list(truth), []
    for box in found:
        overlaps = [overlap(box, other) for other in free]
        hits.append(max(overlaps, default=0) >= least_overlap)
        if hits[-1]:
            del free[int(np.argmax(overlaps))]
    return hits


def average_precision(scores: Values, hits: Values, wanted: int) -> float:
    """COCO's 101-point average, meaned over the columns of `hits` (one for each least overlap)."""
    if not wanted:
        return np.nan
    found = np.cumsum(hits[np.argsort(-scores, kind="stable")], axis=0)
    precision = found / np.arange(1, len(found) + 1)[:, None]
    best_beyond = np.maximum.accumulate(precision[::-1])[::-1]
    recalls = np.linspace(0, 1, 101) * wanted - 1e-9
    columns = zip(best_beyond.T, found.T, strict=True)
    return mean(np.array([np.append(p, 0)[np.searchsorted(f, recalls)] for p, f in columns]))


def bootstrap(
    scores: Scores, groups: Values, *, shares: bool = True
) -> dict[str, tuple[float, float, float]]:
    """Each of `scores(rows)` that exists, with its 95% interval from resampling whole groups.

    Among `shares`, a 0 or a 1 is the same in every resample: it gets the exact binomial interval.
    """
    members = [np.flatnonzero(groups == name) for name in np.unique(groups)]
    rng = np.random.default_rng(0)
    draws = [
        scores(np.concatenate([members[i] for i in rng.integers(len(members), size=len(members))]))
        for _ in range(RESAMPLES)
    ]
    intervals = {}
    for name, value in scores(np.arange(len(groups))).items():
        if not np.isnan(value):
            low, high = np.nanquantile([value, *(draw[name] for draw in draws)], [0.025, 0.975])
            if shares and (high < ROUNDING or low > 1 - ROUNDING):
                margin = 1 - 0.025 ** (1 / _cases(scores, name, members))
                low, high = max(0, value - margin), min(1, value + margin)
            intervals[name] = round(value, 4), round(float(low), 4), round(float(high), 4)
    return intervals


def _cases(scores: Scores, name: str, members: Sequence[Values]) -> int:
    """How many groups a score rests on. For one that needs two sides, as AUC does, the rarer."""

    def giving_it(*others: Values) -> int:
        return sum(not np.isnan(scores(np.concatenate([m, *others]))[name]) for m in members)

    if alone := giving_it():
        return alone
    opposite = giving_it(members[0])
    return max(1, min(opposite, len(members) - opposite))
