"""The scores of a comparison, their intervals, and the paired tests."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dermaflow.training import metrics
from dermaflow.training.comparison.running import Answers, Results
from dermaflow.training.metrics import Values

SCORES_VERSION = 1
PERMUTATIONS = 20_000


def summarise(results: Results, split: str) -> dict[str, Any]:
    """What scores.json holds. A score is [value, low, high], with a 95% interval by lesion."""
    tests: list[dict[str, Any]] = [
        {"model": model, "variant": variant, "baseline": baseline}
        | paired(seeds, variants[baseline])
        for model, variants in results.items()
        for baseline in list(variants)[:1]
        for variant, seeds in list(variants.items())[1:]
    ]
    for test, adjusted in zip(tests, holm([test["p"] for test in tests]), strict=True):
        test["p_holm"] = adjusted
    return {
        "version": SCORES_VERSION,
        "split": split,
        "models": {
            model: {variant: _scores(seeds) for variant, seeds in variants.items()}
            for model, variants in results.items()
        },
        "tests": tests,
        "pooled": _pooled(results),
    }


def paired(variant: Sequence[Answers], baseline: Sequence[Answers]) -> dict[str, Any]:
    """The difference in balanced accuracy, and the two-sided p of a permutation test.

    If the variants are alike, each lesion's answers are as likely to have come from either.
    """
    truth, groups = np.array(baseline[0].truth), np.array(baseline[0].groups)
    gains = _correct(variant).mean(0) - _correct(baseline).mean(0)

    def parts(rows: Values) -> Values:
        _, index, counts = np.unique(truth[rows], return_inverse=True, return_counts=True)
        shares: Values = gains[rows] / counts[index] / len(counts)
        return shares

    by_lesion = np.bincount(np.unique(groups, return_inverse=True)[1], parts(np.arange(len(truth))))
    by_lesion, rng = by_lesion[by_lesion != 0], np.random.default_rng(0)
    swapped = [rng.choice([-1, 1], len(by_lesion)) @ by_lesion for _ in range(PERMUTATIONS)]
    as_large = np.count_nonzero(np.abs(swapped) >= abs(by_lesion.sum()) - 1e-12)
    difference = metrics.bootstrap(
        lambda rows: {"difference": float(parts(rows).sum())}, groups, shares=False
    )
    return {**difference, "p": round((int(as_large) + 1) / (PERMUTATIONS + 1), 5)}


def holm(ps: Sequence[float]) -> list[float]:
    """Each p, adjusted for there being several tests."""
    order = np.argsort(ps)
    adjusted = np.maximum.accumulate(np.array(ps)[order] * np.arange(len(ps), 0, -1))
    return [round(min(float(adjusted[rank]), 1), 5) for rank in np.argsort(order)]


def _scores(seeds: Sequence[Answers]) -> dict[str, Any]:
    """The answers of all seeds are pooled; the intervals resample lesions, and not seeds."""
    truth, groups = np.array(seeds[0].truth), np.array(seeds[0].groups)
    answers = np.array([seed.answers for seed in seeds])

    def pooled(rows: Values) -> tuple[Values, Values]:
        return np.tile(truth[rows], len(seeds)), answers[:, rows].ravel()

    def overall(rows: Values) -> dict[str, float]:
        wanted, said = pooled(rows)
        balanced = metrics.balanced_accuracy(wanted, said)
        return {"accuracy": metrics.mean(wanted == said), "balanced_accuracy": balanced}

    def of_class(name: str, rows: Values) -> dict[str, float]:
        return metrics.class_scores(name, *pooled(rows))

    shared = [name for name in seeds[0].scores if all(name in seed.scores for seed in seeds)]
    return {
        "pictures": len(truth),
        "lesions": len(set(groups)),
        "majority_share": round(np.unique(truth, return_counts=True)[1].max() / len(truth), 4),
        **metrics.bootstrap(overall, groups),
        "seeds": [round(metrics.balanced_accuracy(truth, said), 4) for said in answers],
        "classes": {
            name: metrics.bootstrap(partial(of_class, name), groups)
            for name in np.unique(truth).tolist()
        },
        "means": {
            name: round(float(np.mean([s.scores[name] for s in seeds])), 4) for name in shared
        },
    }


def _pooled(results: Results) -> list[dict[str, Any]]:
    """The mean of the differences within models, where all had the same variants and pictures."""
    first, *others = results.values()
    baseline, *variants = first
    alike = [
        list(other) == list(first) and other[baseline][0].groups == first[baseline][0].groups
        for other in others
    ]
    if not (alike and all(alike)):
        return []
    runs = {name: [run for each in results.values() for run in each[name]] for name in first}
    return [
        {"model": "mean", "variant": name, "baseline": baseline}
        | paired(runs[name], runs[baseline])
        for name in variants
    ]


def _correct(seeds: Sequence[Answers]) -> Values:
    return np.array([np.array(seed.answers) == seed.truth for seed in seeds])
