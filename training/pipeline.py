"""`dermaflow train` for dermoscopy: from a data set to a model folder with its card."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash

from dermaflow.models.card import CARD, SHIPPED, Card, Finder, InputKind, sha256
from dermaflow.training import export, finishing
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.folders import Tell, read_dataset
from dermaflow.training.examples import Pool
from dermaflow.training.loop import fit
from dermaflow.training.recipes import ARCHITECTURES, RECIPES, classifiers
from dermaflow.training.samples import Sample, working_copy
from dermaflow.training.survey import progress, renderer, rendering
from dermaflow.training.tasks import Classifying, Finding, Task

RUN_VERSION = 1
LEAST_OUTLINED = 20


@dataclass(frozen=True)
class Plan:
    """The options of `dermaflow train`, which describes them."""

    architecture: str
    input: InputKind = "rgb"
    epochs: int | None = None
    seed: int = 0
    own_finder: bool = False
    leave_out: tuple[str, ...] = ()
    resplit: bool = False
    only: str | None = None
    device: str = "auto"
    compiled: bool = False
    licence: str | None = None
    limits: tuple[str, ...] = ()

    @property
    def networks(self) -> list[str]:
        return ["finder"] * self.own_finder + classifiers(self.architecture)


def train(plan: Plan, data: Path, out: Path, tell: Tell) -> Card | None:
    """Trains, or resumes. Returns the card, unless the plan is for only one of the networks."""
    if plan.only not in (None, *plan.networks):
        raise ValueError(f"--only takes one of this model's networks: {', '.join(plan.networks)}")
    device = _device(plan.device)
    samples = splits.complete(read_dataset(data, tell, resplit=plan.resplit))
    training, val = _choose(samples, plan, tell)
    for sample in progress([*val, *training], "Reading pictures"):
        working_copy(sample)  # A damaged picture should stop the run now, not in an hour.
    checkpoints = _claim(out, plan, [*training, *val])

    pool, history = Pool(training), {}
    for name in [plan.only] if plan.only else plan.networks:
        recipe = RECIPES[name]
        finding = name == "finder"
        task = Finding(recipe, pool) if finding else Classifying(recipe, pool, renderer(plan.input))
        epochs = plan.epochs or recipe.epochs
        checkpoint = checkpoints / f"{name}.pt"
        network, epochs_done = fit(
            task, checkpoint, epochs=epochs, seed=plan.seed, device=device, compiled=plan.compiled
        )
        if not plan.only:
            (out / CARD).unlink(missing_ok=True)
            parity = _export(task, network, out / f"{name}.onnx")
            history[name] = {"backbone": recipe.backbone, "epochs": epochs_done, "export": parity}
            tell(f"Exported {name}.onnx as {parity['precision']}; it matches the trained network.")
    if plan.only:
        return None
    draft = _draft(plan, out, pool, {"data": data.resolve().name, "networks": history})
    return finishing.finish(draft, out, training, val)


def _device(choice: str) -> str:
    if choice == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda: torch finds no CUDA device on this computer")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def _choose(samples: Sequence[Sample], plan: Plan, tell: Tell) -> tuple[list[Sample], list[Sample]]:
    for name in plan.leave_out:
        gone = {sample.group for sample in splits.of_collection(samples, name)}
        samples = [sample for sample in samples if sample.group not in gone]
    for split in splits.SHARES:
        counts = Counter(sample.label for sample in samples if sample.split == split)
        listed = ", ".join(f"{name} {counts[name]}" for name in sorted(counts))
        tell(f"{split}: {counts.total()} pictures" + (f" ({listed})" if counts else ""))
    training = [sample for sample in samples if sample.split == "train"]
    classes = {sample.label for sample in training}
    val = [sample for sample in samples if sample.split == "val" and sample.label in classes]
    if len(classes) < 2:
        raise ValueError(f"training needs two classes or more, and train has {len(classes)}")
    if not val:
        raise ValueError("no picture is left for val: give at least 3 lesions of each class")
    if plan.own_finder and (outlined := sum(s.outlined for s in training)) < LEAST_OUTLINED:
        raise ValueError(f"--own-finder needs {LEAST_OUTLINED} masks or more; train has {outlined}")
    return training, val


def _claim(out: Path, plan: Plan, samples: Sequence[Sample]) -> Path:
    """The folder for checkpoints, once it is sure that `out` is new or holds this same run."""
    listing = "".join(f"{sample.digest} {sample.label} {sample.split}\n" for sample in samples)
    run = {
        "version": RUN_VERSION,
        "architecture": plan.architecture,
        "input": plan.input,
        "rendering": rendering(plan.input),
        "seed": plan.seed,
        "data": xxhash.xxh3_64_hexdigest(listing.encode()),
    }
    record = out / "checkpoints" / "run.json"
    if record.exists():
        earlier = json.loads(record.read_bytes())
        if changed := [key for key in run if earlier.get(key) != run[key]]:
            raise ValueError(f"{out} holds a run with different {changed[0]}: choose another --out")
    elif out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty, and holds no run to resume: choose another --out")
    else:
        record.parent.mkdir(parents=True)
        record.write_text(json.dumps(run, indent=2), encoding="utf-8")
    return record.parent


def _export(task: Task, network: Any, path: Path) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    pictures = list(task.batch(task.pool.epoch(rng)[:16], rng)[0].numpy())
    if isinstance(task, Finding):
        return export.export_finder(network, path, pictures)
    return export.export_classifier(network, path, pictures, int8=task.recipe.int8)


def _draft(plan: Plan, out: Path, pool: Pool, history: dict[str, Any]) -> Card:
    """A card that serves the networks as they are, uncalibrated."""
    licence = plan.licence or "Not stated: the terms of the training data apply."
    if plan.own_finder:
        width, height = RECIPES["finder"].sides
        finder = Finder(file="finder.onnx", width=width, height=height, licence=licence)
    else:
        finder = Card.read(SHIPPED).finder
        shutil.copyfile(SHIPPED / finder.file, out / finder.file)
    files = [finder.file, *(f"{name}.onnx" for name in classifiers(plan.architecture))]
    return Card(
        architecture=plan.architecture,
        classes=tuple(pool.classes),
        input=plan.input,
        rendering=rendering(plan.input),
        finder=finder,
        tiers=ARCHITECTURES[plan.architecture],
        training=history | {"seed": plan.seed, "left_out": list(plan.leave_out)},
        licence=licence,
        limits=plan.limits,
        sha256={file: sha256(out / file) for file in files},
    )
