"""Trains and scores each run of a comparison, unless that was done before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import xxhash
from pydantic import BaseModel

from dermaflow.models.card import CARD
from dermaflow.models.reading import Reading
from dermaflow.models.serving import open_model
from dermaflow.training import runs
from dermaflow.training.architectures import GABOR, pipeline_for
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.outcomes import NO_ANSWER, Outcomes
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Sample
from dermaflow.training.survey import survey

ABLATIONS: dict[str, dict[str, Any]] = {
    "gabor": {},
    "no-gabor": {"no_gabor": True},
    "plain-cnn": {"plain_cnn": True},
}


class Answers(BaseModel):
    """What one run said of each picture."""

    version: Literal[1] = 1
    model: str
    groups: list[str]
    truth: list[str]
    answers: list[str]
    scores: dict[str, float]
    """Those of `dermaflow evaluate`, without intervals."""


@dataclass(frozen=True)
class Run:
    variant: str
    plan: Plan

    @property
    def name(self) -> str:
        return f"{self.plan.architecture}-{self.variant}-{self.plan.seed}"


Results = dict[str, dict[str, list[Answers]]]
"""By model and variant, for each seed. A model's first variant is its baseline."""


def runs_of(base: Plan, models: Sequence[str], inputs: Sequence[str], seeds: int) -> list[Run]:
    """Seed by seed, so that a comparison that is cut short has covered every model."""
    by_input: dict[str, dict[str, Any]] = {name: {"input": name, "trials": None} for name in inputs}
    return [
        Run(variant, replace(base, architecture=model, seed=seed, **options))
        for seed in range(seeds)
        for model in models
        for variant, options in (ABLATIONS if model == GABOR else by_input).items()
    ]


def run_all(todo: Sequence[Run], data: Path, out: Path, split: str, tell: Tell) -> Results:
    pipelines = [pipeline_for(run.plan) for run in todo]
    base = todo[0].plan
    settings = {key: getattr(base, key) for key in ("epochs", "side", "batch", "preset")}
    samples = runs.read(data, base, tell)
    settings |= {"data": runs.digest(samples), "annotations": _marks_digest(samples)}
    judged = {each: _of_split(each.usable(data, base, _hush), split) for each in set(pipelines)}
    record = out / "comparison.json"
    if list(out.glob("*")) == [record]:
        record.unlink()  # Its first run was refused, so these settings may be the mended ones.
    runs.claim_folder(out, record, settings)

    results: Results = {}
    for number, (run, pipeline) in enumerate(zip(todo, pipelines, strict=True), 1):
        folder = out / "runs" / run.name
        stored = folder / f"answers-{split}.json"
        tell(f"Run {number} of {len(todo)}: {run.name}" + ", done before" * stored.exists())
        if not stored.exists():
            if not (folder / CARD).exists():
                pipeline.train(run.plan, data, folder, tell)
            unfinished = stored.with_suffix(".part")
            unfinished.write_text(_answers(folder, judged[pipeline]).model_dump_json(), "utf-8")
            unfinished.replace(stored)
        variants = results.setdefault(run.plan.architecture, {})
        variants.setdefault(run.variant, []).append(
            Answers.model_validate_json(stored.read_bytes())
        )
    return results


def _of_split(samples: Sequence[Sample], split: str) -> list[Sample]:
    if chosen := [sample for sample in samples if sample.split == split]:
        return chosen
    raise ValueError(
        f"no usable picture is in the split {split}: pass --resplit, or another --split"
    )


def _answers(folder: Path, samples: Sequence[Sample]) -> Answers:
    model = open_model(folder, "capture", cv2.getNumThreads())
    outcomes = Outcomes(model.card, model.tier, survey(model, samples, "Scoring"))
    rows = np.arange(len(samples))
    scores = outcomes.diagnosis_scores(rows) | outcomes.box_scores(rows)
    return Answers(
        model=model.name,
        groups=outcomes.groups.tolist(),
        truth=outcomes.truth.tolist(),
        answers=list(map(_answer, outcomes.readings)),
        scores={name: round(value, 4) for name, value in scores.items() if not np.isnan(value)},
    )


def _answer(reading: Reading) -> str:
    """The class of the most confident box. A finding leads with the most suspicious instead."""
    if not reading.lesions:
        return NO_ANSWER
    surest = max(
        reading.lesions, key=lambda one: o.confidence if (o := one.sighting.outline) else 0
    )
    return max(surest.probabilities, key=surest.probabilities.__getitem__)


def _marks_digest(samples: Sequence[Sample]) -> str:
    digest = xxhash.xxh3_64()
    for sample in samples:
        digest.update(repr((sample.boxes, sample.polygons, sample.others)).encode())
        digest.update(sample.mask_path.read_bytes() if sample.mask_path else b"")
    return digest.hexdigest()


def _hush(text: str) -> None:
    """For what training is about to say in any case."""
