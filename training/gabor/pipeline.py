"""`dermaflow train gabor-cnn`: tunes, trains, exports and calibrates."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from dermaflow.models.card import CARD, OTHER, Card, GaborCard, GaborNetwork, sha256
from dermaflow.models.framing import resize
from dermaflow.training import export, runs
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.examples import Pool
from dermaflow.training.gabor.network import COMPACT, PUBLISHED, Widths
from dermaflow.training.gabor.task import Screening, grey_copy
from dermaflow.training.gabor.tuning import Knobs, tune
from dermaflow.training.loop import DivergedError, find_device, fit
from dermaflow.training.recipes import Recipe
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Sample, melanoma_or_not
from dermaflow.training.single import ONE_TIER, finish

NETWORK = "gabor-cnn.onnx"
BATCH = 32
TRIALS = 6
TRIAL_SHARE = 0.2
"""A trial trains for this share of the epochs."""
DIVERGED_LOSS = 2.0


@dataclass(frozen=True)
class Preset:
    widths: Widths
    epochs: int
    knobs: Knobs
    """Where tuning starts."""
    side: int = 128


PRESETS = {
    None: Preset(COMPACT, 10, Knobs(rate=1e-3, dropout=0.2, decay=0.1)),
    "paper": Preset(PUBLISHED, 100, Knobs(rate=1e-4, dropout=0.2, decay=0.1)),
}


def usable(data: Path, plan: Plan, tell: Tell) -> list[Sample]:
    samples = runs.read(data, plan, tell)
    if not any(sample.label == "MEL" for sample in samples):
        raise ValueError(f"gabor-cnn tells melanoma from the rest, and {data} has no melanoma")
    if any(sample.label == "MALIGNANT" for sample in samples):
        tell("Left out the pictures labelled only as malignant: they may be melanomas.")
    return melanoma_or_not(samples)


def train(plan: Plan, data: Path, out: Path, tell: Tell) -> Card:
    """Trains, or resumes."""
    preset, device = PRESETS[plan.preset], find_device(plan.device)
    side, epochs = plan.side or preset.side, plan.epochs or preset.epochs
    trials = TRIALS if plan.trials is None else plan.trials
    if side % 32 or not 64 <= side <= 512:
        raise ValueError("--side is a multiple of 32, from 64 to 512")
    training, val = runs.choose(usable(data, plan, tell), plan, tell)
    runs.preload([*val, *training], partial(grey_copy, side=side))
    switches = {"no_gabor": plan.no_gabor, "plain_cnn": plan.plain_cnn, "trials": trials}
    trial_epochs = math.ceil(epochs * TRIAL_SHARE)
    checkpoints = runs.claim(
        out, plan, [*training, *val], side=side, trial_epochs=trials and trial_epochs, **switches
    )
    pool = Pool(training)

    def task_with(knobs: Knobs) -> Screening:
        recipe = Recipe("", "", (side,), epochs, knobs.rate, batch=BATCH)
        return Screening(
            recipe, pool, preset.widths, knobs.dropout, not plan.no_gabor, plan.plain_cnn
        )

    def trained(knobs: Knobs, checkpoint: Path, epochs: int) -> tuple[Any, float]:
        return fit(
            task_with(knobs),
            checkpoint,
            epochs=epochs,
            seed=plan.seed,
            device=device,
            compiled=plan.compiled,
            decay=knobs.decay,
        )

    def trial(knobs: Knobs) -> float:
        with TemporaryDirectory(dir=checkpoints) as scratch:
            try:
                network, _ = trained(knobs, Path(scratch, "trial.pt"), trial_epochs)
            except DivergedError:
                return DIVERGED_LOSS
        return _balanced_loss(task_with(knobs), network, val)

    knobs, tried = preset.knobs, list[dict[str, Any]]()
    if trials:
        knobs, tried = tune(trial, knobs, trials, plan.seed, checkpoints / "trials.json", tell)
    network, epochs_done = trained(knobs, checkpoints / "gabor-cnn.pt", epochs)

    (out / CARD).unlink(missing_ok=True)
    inputs, _ = task_with(knobs).batch(training[:16], np.random.default_rng(0))
    parity = export.export_gabor(network, out / NETWORK, *(part.numpy() for part in inputs))
    history = {"epochs": epochs_done, **asdict(knobs), "trials": tried, "export": parity}
    limits = [
        f"{OTHER} is anything but melanoma, other cancers too, so its findings have no malignancy."
    ]
    if not pool.outlined:
        limits.append("The data has no masks, so its outlines only follow Otsu's threshold.")
    draft = GaborCard(
        architecture="gabor-cnn" + "-no-gabor" * plan.no_gabor + "-plain" * plan.plain_cnn,
        classes=tuple(pool.classes),
        input="rgb",
        finder=GaborNetwork(
            file=NETWORK, width=side, height=side, licence=plan.terms, gabor=not plan.no_gabor
        ),
        tiers=ONE_TIER,
        training=plan.history(data, {"gabor-cnn": history}),
        licence=plan.terms,
        limits=(*plan.limits, *limits),
        sha256={NETWORK: sha256(out / NETWORK)},
    )
    return finish(draft, out, training, val)


def _balanced_loss(task: Screening, network: Any, val: Sequence[Sample]) -> float:
    """Cross-entropy, with both classes counting equally."""
    truth = torch.tensor([task.pool.classes.index(sample.label) for sample in val])
    greys = [resize(grey_copy(sample, task.side)[0], task.side, task.side) for sample in val]
    with torch.no_grad():
        logits = [network(*task.inputs(greys[i : i + BATCH]))[0] for i in range(0, len(val), BATCH)]
    weights = 1 / truth.bincount(minlength=2).clamp(min=1)
    return float(torch.nn.functional.cross_entropy(torch.cat(logits), truth, weights))
