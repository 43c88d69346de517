"""`dermaflow train` for a detector: from pictures with boxes to a model folder with its card."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dermaflow.models.card import sha256
from dermaflow.training import runs
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.detectors.recipes import DETECTORS, DetectorRecipe, published
from dermaflow.training.detectors.task import Detecting
from dermaflow.training.examples import Pool
from dermaflow.training.loop import find_device, fit
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Sample
from dermaflow.training.survey import renderer

SIDES = range(64, 1281)


def recipe_for(plan: Plan) -> DetectorRecipe:
    recipe = DETECTORS[plan.architecture]
    recipe = published(recipe) if plan.preset else recipe
    if plan.input == "both":
        raise ValueError("a detector reads one picture: give --input rgb or --input save")
    if plan.weights and not recipe.is_yolo:
        raise ValueError("--weights is for the YOLOs: SSD and SSDLite start from their backbones")
    if plan.side and (plan.side not in SIDES or (recipe.is_yolo and plan.side % 32)):
        raise ValueError(f"--side is from {SIDES[0]} to {SIDES[-1]}; for a YOLO, a multiple of 32")
    sides = (plan.side,) if plan.side else recipe.sides
    return replace(recipe, sides=sides, epochs=plan.epochs or recipe.epochs)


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


def learn(plan: Plan, data: Path, out: Path, tell: Tell) -> tuple[Any, ...]:
    recipe, device = recipe_for(plan), find_device(plan.device)
    training, val = runs.choose(usable(data, plan, tell), plan, tell)
    start = None
    if plan.weights:
        from dermaflow.training.detectors.yolo import read_checkpoint

        start, _ = read_checkpoint(plan.weights, plan.trust)
    checkpoints = runs.claim(
        out,
        plan,
        [*training, *val],
        preset=plan.preset,
        side=recipe.sides[0],
        weights=plan.weights and sha256(plan.weights),
    )
    pool = Pool(training)
    if recipe.as_published:
        pool.chances[:] = 1 / len(training)
    task = Detecting(recipe, pool, renderer(plan.input), start)
    network, epochs = fit(
        task,
        checkpoints / f"{plan.architecture}.pt",
        epochs=recipe.epochs,
        seed=plan.seed,
        device=device,
        compiled=plan.compiled,
    )
    return network, epochs
