"""`dermaflow train` for dermoscopy: from a data set to a model folder with its card."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.models.card import CARD, SHIPPED, Card, Finder, sha256
from dermaflow.training import export, finishing, runs
from dermaflow.training.backbones import fetch_backbone
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.examples import Pool
from dermaflow.training.loop import find_device, fit
from dermaflow.training.recipes import ARCHITECTURES, Recipe, recipes_of, served_by
from dermaflow.training.runs import Plan as Plan
from dermaflow.training.survey import renderer, rendering
from dermaflow.training.tasks import Classifying, Finding, Imitating, Task

LEAST_OUTLINED = 20

usable = runs.read
"""Any labelled picture will do."""


def train(plan: Plan, data: Path, out: Path, tell: Tell) -> Card | None:
    """Trains, or resumes. Returns the card, unless the plan is for only one of the networks."""
    recipes = recipes_of(plan.architecture, plan.own_finder)
    if plan.only not in (None, *recipes):
        raise ValueError(f"--only takes one of this model's networks: {', '.join(recipes)}")
    device = find_device(plan.device)
    training, val = runs.choose(usable(data, plan, tell), plan, tell)
    if plan.own_finder and (outlined := sum(s.outlined for s in training)) < LEAST_OUTLINED:
        raise ValueError(f"--own-finder needs {LEAST_OUTLINED} masks or more; train has {outlined}")
    runs.preload([*val, *training])
    served = served_by(plan.architecture, plan.own_finder)
    teachers = sorted(recipes.keys() - served)
    checkpoints = runs.claim(out, plan, [*training, *val], teachers=teachers or None)

    names = [*recipes[plan.only].teachers, plan.only] if plan.only else list(recipes)
    # The last network's backbone, if it cannot be had, should not stop the run hours from now.
    for name in names:
        if not (checkpoints / f"{name}.pt").exists():
            fetch_backbone(recipes[name].backbone)

    pool, history, trained = Pool(training), dict[str, Any](), dict[str, Any]()
    for name in names:
        recipe = recipes[name]
        task = _task(recipe, pool, plan, [trained[teacher] for teacher in recipe.teachers])
        epochs = plan.epochs or recipe.epochs
        checkpoint = checkpoints / f"{name}.pt"
        network, epochs_done = fit(
            task, checkpoint, epochs=epochs, seed=plan.seed, device=device, compiled=plan.compiled
        )
        trained[name] = network
        history[name] = {"backbone": recipe.backbone, "epochs": epochs_done}
        if name in served and not plan.only:
            (out / CARD).unlink(missing_ok=True)
            history[name]["export"] = parity = _export(task, network, out / f"{name}.onnx")
            tell(f"Exported {name}.onnx as {parity['precision']}; it matches the trained network.")
    if plan.only:
        return None
    draft = _draft(plan, out, pool, plan.history(data, history))
    return finishing.finish(draft, out, training, val)


def _task(recipe: Recipe, pool: Pool, plan: Plan, teachers: list[Any]) -> Task:
    if recipe.kind == "Finder":
        return Finding(recipe, pool)
    kind = Imitating if teachers else Classifying
    return kind(recipe, pool, renderer(plan.input), teachers=teachers)


def _export(task: Task, network: Any, path: Path) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    pictures = list(task.batch(task.pool.epoch(rng)[:16], rng)[0].numpy())
    write = export.export_finder if isinstance(task, Finding) else export.export_classifier
    return write(network, path, pictures, task.recipe.precision)


def _draft(plan: Plan, out: Path, pool: Pool, history: dict[str, Any]) -> Card:
    """A card that serves the networks as they are, uncalibrated."""
    if plan.own_finder:
        width, height = recipes_of(plan.architecture, plan.own_finder)["finder"].sides
        finder = Finder(file="finder.onnx", width=width, height=height, licence=plan.terms)
    else:
        finder = Card.read(SHIPPED).finder
        shutil.copyfile(SHIPPED / finder.file, out / finder.file)
    served = served_by(plan.architecture, plan.own_finder)
    files = sorted({finder.file, *(f"{name}.onnx" for name in served)})
    return Card(
        architecture=plan.architecture,
        classes=tuple(pool.classes),
        input=plan.input,
        rendering=rendering(plan.input),
        finder=finder,
        tiers=ARCHITECTURES[plan.architecture],
        training=history,
        licence=plan.terms,
        limits=plan.limits,
        sha256={file: sha256(out / file) for file in files},
    )
