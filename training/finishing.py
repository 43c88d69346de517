"""Turns exported networks into a model: calibrates them on `val`, and writes the card."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dermaflow.models.card import CANCERS, MALIGNANT, Card, Novelty, TierName, sha256
from dermaflow.models.lesions import LesionModel
from dermaflow.models.novelty import Familiar
from dermaflow.training.calibration import calibrate, novelty_limit
from dermaflow.training.outcomes import Outcomes
from dermaflow.training.samples import Sample
from dermaflow.training.survey import Seen, survey

PICTURES = "pictures.json"
"""The digests of the pictures that a model has seen, so that `evaluate` can keep them out."""
NOVELTY = "novelty.npz"
MOST_FOR_NOVELTY = 2000
ENOUGH_TO_JUDGE = 20
"""Lesions on each side, malignant and benign, that a group needs for its scores to mean much."""


def finish(draft: Card, out: Path, training: Sequence[Sample], val: Sequence[Sample]) -> Card:
    """Learns which lesions are familiar, and seals the model."""
    models = {
        tier: LesionModel(out, tier, threads=cv2.getNumThreads(), card=draft)
        for tier in draft.tiers
    }
    chosen = np.random.default_rng(0).permutation(len(training))[:MOST_FOR_NOVELTY]
    known = survey(models["live"], [training[i] for i in chosen], "Learning what is familiar")
    familiar = Familiar.fit(
        np.array([one.sightings[0].features for one in known]),
        np.array([one.sample.label for one in known]),
    )
    familiar.write(out / NOVELTY)
    seen = {
        tier: [_with_novelty(one, familiar) for one in survey(model, val, f"Calibrating {tier}")]
        for tier, model in models.items()
    }
    limit = novelty_limit([one.sightings[0].novelty for one in seen["live"]])
    update = {
        "novelty": Novelty(file=NOVELTY, limit=limit),
        "sha256": draft.sha256 | {NOVELTY: sha256(out / NOVELTY)},
    }
    return seal(draft.model_copy(update=update), out, seen, training, val)


def seal(
    draft: Card,
    out: Path,
    seen: Mapping[TierName, Sequence[Seen]],
    training: Sequence[Sample],
    val: Sequence[Sample],
) -> Card:
    """The card is written last, so that a folder with a card is a whole, calibrated model."""
    card = draft.model_copy(
        update={
            "tiers": {tier: calibrate(draft, tier, seen[tier]) for tier in draft.tiers},
            "training": draft.training | _census(training, val),
            "limits": (*draft.limits, *_limits(draft.classes, training, val)),
        }
    )
    for tier in card.tiers:
        scores = Outcomes(card, tier, seen[tier]).diagnosis_scores(np.arange(len(val)))
        card = with_scores(card, tier, "val", scores)
    digests = {"train": [s.digest for s in training], "val": [s.digest for s in val]}
    isic = {"train": [s.isic for s in training if s.isic], "val": [s.isic for s in val if s.isic]}
    (out / PICTURES).write_text(json.dumps({"version": 1, "isic": isic} | digests), "utf-8")
    card.write(out)
    return card


def with_scores(card: Card, tier: TierName, split: str, scores: dict[str, float]) -> Card:
    measured = {name: round(value, 4) for name, value in scores.items() if not np.isnan(value)}
    entry = card.tiers[tier]
    entry = entry.model_copy(update={"scores": entry.scores | {split: measured}})
    return card.model_copy(update={"tiers": card.tiers | {tier: entry}})


def can_be_judged(samples: Sequence[Sample]) -> bool:
    lesions = Counter(
        malignant for _, malignant in {(s.group, s.label in MALIGNANT) for s in samples}
    )
    return min(lesions[True], lesions[False]) >= ENOUGH_TO_JUDGE


def _with_novelty(seen: Seen, familiar: Familiar) -> Seen:
    sightings = [replace(one, novelty=familiar.distance(one.features)) for one in seen.sightings]
    return replace(seen, sightings=sightings)


def _census(training: Sequence[Sample], val: Sequence[Sample]) -> dict[str, Any]:
    def count(field: str) -> dict[str, int]:
        return dict(sorted(Counter(filter(None, (getattr(s, field) for s in training))).items()))

    return {
        "pictures": {"train": len(training), "val": len(val)},
        "classes": count("label"),
        "collections": count("collection"),
        "skin_tones": count("skin_tone"),
    }


def _limits(
    classes: Sequence[str], training: Sequence[Sample], val: Sequence[Sample]
) -> Iterator[str]:
    share = np.mean([sample.label in MALIGNANT for sample in training])
    yield (
        f"{share:.0%} of the training pictures are malignant. The probabilities assume such a mix,"
        " not a clinic's."
    )
    yield f"Every lesion is scored as one of {', '.join(classes)}, whatever it really is."
    if unknown := [name for name in CANCERS if name not in classes]:
        yield f"It does not know {', '.join(unknown)}, so it never advises against referral."
    if not can_be_judged(val):
        yield "val is too small to trust the calibration; the threshold may refer every lesion."
    elif 0 < sum(sample.label == "MEL" for sample in val) < ENOUGH_TO_JUDGE:
        yield "val has too few melanomas for the threshold, which may refer every lesion."
    if not any(sample.skin_tone for sample in val):
        yield "The data gives no skin tones, so nothing is known of how it does on dark skin."
    for field in ("skin_tone", "collection"):
        names = sorted({name for sample in (*training, *val) if (name := getattr(sample, field))})
        groups = {name: [s for s in val if getattr(s, field) == name] for name in names}
        if few := [
            f"{n} ({len(group)})" for n, group in groups.items() if not can_be_judged(group)
        ]:
            yield (
                f"Too few malignant or benign lesions to judge it on {field.replace('_', ' ')}"
                f" {', '.join(few)}; in brackets, the pictures in val."
            )
