"""`dermaflow evaluate` for dermoscopy. It runs the serving code, and needs no torch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.models.card import BENIGN, MALIGNANT, OTHER, Card, TierName
from dermaflow.models.framing import Picture
from dermaflow.models.reading import Reading, conclude
from dermaflow.models.serving import Model, open_model
from dermaflow.training import video
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.folders import Tell, read_dataset
from dermaflow.training.finishing import PICTURES, can_be_judged, with_scores
from dermaflow.training.metrics import bootstrap
from dermaflow.training.outcomes import NO_ANSWER, Outcomes
from dermaflow.training.samples import Sample, melanoma_or_not
from dermaflow.training.survey import look, progress, survey

SCORES_VERSION = 1
MOST_FOR_VIDEO = 300


@dataclass(frozen=True)
class Evaluation:
    outcomes: Outcomes
    scores: dict[str, Any]
    """What scores.json holds. A score is [value, low, high], with a 95% interval by lesion."""


def evaluate(
    folder: Path,
    data: Path,
    tell: Tell,
    *,
    tier: TierName = "capture",
    split: str | None = None,
    collection: str | None = None,
    resplit: bool = False,
    as_video: bool = False,
    threads: int = 1,
    device: str = "cpu",
) -> Evaluation:
    model = open_model(folder, tier, threads, device)
    samples = read_dataset(data, tell, resplit=resplit)
    if collection:
        samples = splits.of_collection(samples, collection)
    if model.card.kind == "gabor-cnn":
        tell(f"Every class but MEL counts as {OTHER}, so malignancy here means melanoma.")
        samples = melanoma_or_not(samples)
    split, samples = _choose(samples, split, _seen_by(folder), tell)
    if strangers := sorted({sample.label for sample in samples} - set(model.card.classes)):
        tell(
            f"The model does not know {', '.join(strangers)}: they count only for malignancy and"
            " melanoma, and only where the label settles those."
        )

    outcomes = Outcomes(model.card, tier, survey(model, samples, "Scoring"))
    scores = {
        "version": SCORES_VERSION,
        "model": model.name,
        "threshold": model.card.tiers[tier].threshold,
        "split": split,
        "pictures": len(samples),
        "lesions": len(set(outcomes.groups)),
        "overall": outcomes.intervals(np.arange(len(samples)))
        | bootstrap(outcomes.box_scores, outcomes.groups),
        "classes": {
            name: {"pictures": int(np.sum(outcomes.truth == name))}
            | bootstrap(partial(outcomes.class_scores, name), outcomes.groups)
            for name in model.card.classes
        },
        "confusion": {
            truth: {
                answer: int(np.sum((outcomes.truth == truth) & (outcomes.answers == answer)))
                for answer in (*model.card.classes, NO_ANSWER)
            }
            for truth in dict.fromkeys([*model.card.classes, *strangers])
        },
        "collections": _breakdown(outcomes, [sample.collection for sample in samples]),
        "skin_tones": _breakdown(outcomes, [sample.skin_tone for sample in samples]),
    }
    if as_video:
        scores["video"] = _as_video(model, samples, tell)
    return Evaluation(outcomes, scores)


def record(
    evaluation: Evaluation, folder: Path, tier: TierName, data: Path, collection: str | None
) -> None:
    """Puts the overall scores on the model's card, by the data set's name unless it is its own."""
    card, source = Card.read(folder), data.resolve().name
    other = None if source == card.training.get("data") else source
    name = " ".join(filter(None, [other, collection, evaluation.scores["split"]]))
    scores = {key: value for key, (value, *_) in evaluation.scores["overall"].items()}
    with_scores(card, tier, name, scores).write(folder)


def _seen_by(folder: Path) -> dict[str, str]:
    """The split in which the model met each picture, by digest and by hashed ISIC id."""
    if not (folder / PICTURES).exists():
        return {}
    listed = json.loads((folder / PICTURES).read_bytes())
    return {
        mark: split
        for split in ("val", "train")
        for mark in (*listed[split], *listed.get("isic", {}).get(split, []))
    }


def _choose(
    samples: Sequence[Sample], split: str | None, seen: dict[str, str], tell: Tell
) -> tuple[str, list[Sample]]:
    met = {
        s.group: name
        for name in ("val", "train")
        for s in samples
        if name in (seen.get(s.digest), seen.get(s.isic or ""))
    }
    # Where no split is given, test is whatever the model has never met.
    samples = [replace(s, split=s.split or met.get(s.group, "test")) for s in samples]
    present = {sample.split for sample in samples}
    split = split or ("val" if "test" not in present and "val" in present else "test")
    chosen = [sample for sample in samples if split in (sample.split, "all")]
    if not chosen:
        names = ", ".join(sorted(filter(None, present)))
        raise ValueError(f"no picture is in the split {split}; there are only {names}")
    trained_on = [sample for sample in chosen if met.get(sample.group) == "train"]
    if trained_on and split != "train":
        raise ValueError(
            f"the split leaks: the model was trained on the lesions of {len(trained_on)} of these"
            f" pictures, such as {trained_on[0].path.name}. Pass --resplit to score only the rest"
        )
    if used := sum(sample.group in met for sample in chosen):
        tell(f"{used} of these pictures served to train or calibrate the model: scores run high.")
    return split, chosen


def _breakdown(outcomes: Outcomes, names: Sequence[str | None]) -> dict[str, Any]:
    parts = {}
    for name in sorted(set(filter(None, names))):
        rows = np.flatnonzero([other == name for other in names])
        parts[name] = {
            "pictures": len(rows),
            "enough": can_be_judged([outcomes.samples[row] for row in rows]),
        } | outcomes.intervals(rows)
    return parts


def _as_video(model: Model, samples: Sequence[Sample], tell: Tell) -> dict[str, Any]:
    """The scores on the same pictures as they would come from a live camera, in several ways."""
    rng = np.random.default_rng(0)
    usable = [sample for sample in samples if video.has_skin_to_spare(sample)]
    usable = [usable[index] for index in rng.permutation(len(usable))[:MOST_FOR_VIDEO]]
    if len(usable) < 2:
        tell("--video needs pictures with masks, and some plain skin beside the lesion.")
        return {}
    parts: dict[str, Any] = {}
    for name, stage in video.SCENES.items():
        seen = [look(model, *video.film(sample, stage)) for sample in progress(usable, name)]
        outcomes = Outcomes(model.card, model.tier, seen)
        parts[name] = {"pictures": len(seen)} | outcomes.intervals(np.arange(len(seen)))

    def read(scene: Picture) -> Reading:
        return conclude(look(model, usable[0], scene).sightings, model.card, model.tier)

    def share(name: str, cases: Sequence[Sample], holds: Callable[[Sample], bool]) -> Any:
        held = np.array([holds(sample) for sample in progress(cases, name)])
        groups = np.array([sample.group for sample in cases])
        return bootstrap(lambda rows: {name: held[rows].mean()}, groups) if cases else {}

    def finds_both(sample: Sample) -> bool:
        other = usable[usable.index(sample) - 1]
        return len(read(video.two_lesions(other, sample)).lesions) >= 2

    def is_cleared_beside_benign(cancer: Sample) -> bool:
        return read(video.side_by_side(next(companions), cancer)).refer is False

    benign = [sample for sample in usable if sample.label in BENIGN]
    cancers, companions = [s for s in usable if s.label in MALIGNANT and benign], cycle(benign)
    return {
        "scenes": parts,
        **share("two_lesions_found", usable, finds_both),
        **share("cancer_beside_benign_cleared", cancers, is_cleared_beside_benign),
        **share("plain_skin_empty", usable, lambda s: not read(video.bare_skin(s)).lesions),
    }
