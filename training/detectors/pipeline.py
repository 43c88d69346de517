"""`dermaflow train` for a detector: from pictures with boxes to a model folder with its card."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dermaflow.models.card import CARD, Card, DetectorCard, sha256
from dermaflow.training import export, runs
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.detectors.recipes import DETECTORS, YOLO_LICENCE, DetectorRecipe, published
from dermaflow.training.detectors.shrinking import finish_detector
from dermaflow.training.detectors.task import Detecting
from dermaflow.training.examples import Pool
from dermaflow.training.loop import find_device, fit
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Sample
from dermaflow.training.single import ONE_TIER
from dermaflow.training.survey import renderer, rendering

SIDES = range(64, 1281)


def usable(data: Path, plan: Plan, tell: Tell) -> list[Sample]:
    """The pictures that have a box, or an outline to take one from."""
    samples = runs.read(data, plan, tell)
    boxed = [sample for sample in samples if sample.boxes or sample.outlined]
    if not boxed:
        raise ValueError(
            f"a detector learns from boxes, and {data} has none: give masks, or a YOLO or COCO"
            " export. `dermaflow train mobilenet` needs only labels"
        )
    if len(boxed) < len(samples):
        tell(f"Left out {len(samples) - len(boxed)} pictures that have no box or mask.")
    return boxed


def train(plan: Plan, data: Path, out: Path, tell: Tell) -> Card:
    """Trains, or resumes."""
    recipe, device, name = recipe_for(plan), find_device(plan.device), plan.architecture
    start = None
    if plan.weights:
        from dermaflow.training.detectors.yolo import read_checkpoint

        start, _ = read_checkpoint(plan.weights, plan.trust)
    training, val = runs.choose(usable(data, plan, tell), plan, tell)
    runs.preload([*val, *training])
    weights = plan.weights and sha256(plan.weights)
    settings = {"side": recipe.sides[0], "batch": plan.batch, "weights": weights}
    checkpoints = runs.claim(out, plan, [*training, *val], **settings)

    pool = Pool(training)
    if recipe.as_published:
        pool.chances[:] = 1 / len(training)
    task = Detecting(recipe, pool, renderer(plan.input, plan.mode), start)
    network, epochs = fit(
        task,
        checkpoints / f"{name}.pt",
        epochs=recipe.epochs,
        seed=plan.seed,
        device=device,
        compiled=plan.compiled,
    )

    (out / CARD).unlink(missing_ok=True)
    licence = f"{YOLO_LICENCE} {plan.terms}" if recipe.is_yolo else plan.terms
    finder = recipe.served(f"{name}.onnx", licence)
    pictures = list(task.batch(training[:4], np.random.default_rng(0))[0].numpy())
    parity = export.export_detector(
        network, out / finder.file, pictures, any_size=finder.fit == "pad-to-stride"
    )
    history = {"backbone": plan.weights.name if plan.weights else recipe.backbone, "epochs": epochs}
    draft = DetectorCard(
        architecture=name,
        classes=tuple(pool.classes),
        input=plan.input,
        rendering=rendering(plan.input, plan.mode),
        finder=finder,
        tiers=ONE_TIER,
        training=plan.history(data, {name: history | {"export": parity}}),
        licence=licence,
        limits=plan.limits,
        sha256={finder.file: sha256(out / finder.file)},
    )
    return finish_detector(draft, out, training, val, tell)


def recipe_for(plan: Plan) -> DetectorRecipe:
    recipe = DETECTORS[plan.architecture]
    recipe = published(recipe) if plan.preset else recipe
    if plan.side and (plan.side not in SIDES or (recipe.is_yolo and plan.side % 32)):
        raise ValueError(f"--side is from {SIDES[0]} to {SIDES[-1]}; for a YOLO, a multiple of 32")
    sides = (plan.side,) if plan.side else recipe.sides
    epochs, batch = plan.epochs or recipe.epochs, plan.batch or recipe.batch
    return replace(recipe, sides=sides, epochs=epochs, batch=batch)
