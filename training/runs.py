"""What every dermoscopy training run begins with: its plan, its pictures and its folder."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from dermaflow.imaging.save import DEFAULT_MODE
from dermaflow.models.card import InputKind
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.diagnoses import any_class
from dermaflow.training.datasets.folders import Tell, read_dataset
from dermaflow.training.samples import Sample, working_copy
from dermaflow.training.survey import progress, rendering

RUN_VERSION = 1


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
    classes: tuple[str, ...] = ()
    preset: str | None = None
    side: int | None = None
    batch: int | None = None
    weights: Path | None = None
    trust: bool = False
    no_gabor: bool = False
    plain_cnn: bool = False
    trials: int | None = None

    @property
    def terms(self) -> str:
        return self.licence or "Not stated: the terms of the training data apply."

    @property
    def mode(self) -> str:
        """SAVE's mode."""
        return self.preset or DEFAULT_MODE

    def history(self, data: Path, networks: dict[str, Any]) -> dict[str, Any]:
        """What a card says of its training."""
        facts = {"seed": self.seed, "left_out": list(self.leave_out)}
        preset = {"preset": self.preset} if self.preset else {}
        return {"data": data.resolve().name, "networks": networks} | facts | preset


def read(data: Path, plan: Plan, tell: Tell) -> list[Sample]:
    """The pictures of the plan's classes, each in its split."""
    samples = splits.complete(read_dataset(data, tell, resplit=plan.resplit))
    present = sorted({sample.label for sample in samples})
    if missing := [name for name in plan.classes if any_class(name) not in present]:
        raise ValueError(f"the data set has no class {missing[0]}; it has {', '.join(present)}")
    wanted = set(map(any_class, plan.classes))
    return [sample for sample in samples if not plan.classes or sample.label in wanted]


def choose(samples: Sequence[Sample], plan: Plan, tell: Tell) -> tuple[list[Sample], list[Sample]]:
    """The pictures to train on, and those to calibrate on."""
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
    return training, val


def preload(samples: Sequence[Sample], load: Callable[[Sample], object] = working_copy) -> None:
    """A damaged picture should stop the run now, not in an hour."""
    for sample in progress(samples, "Reading pictures"):
        load(sample)


def digest(samples: Sequence[Sample]) -> str:
    listing = "".join(f"{sample.digest} {sample.label} {sample.split}\n" for sample in samples)
    return xxhash.xxh3_64_hexdigest(listing.encode())


def claim(out: Path, plan: Plan, samples: Sequence[Sample], **more: Any) -> Path:
    """The folder for checkpoints, once it is sure that `out` is new or holds this same run."""
    run = {
        "architecture": plan.architecture,
        "input": plan.input,
        "rendering": rendering(plan.input, plan.mode),
        "preset": plan.preset,
        "seed": plan.seed,
        "data": digest(samples),
    }
    record = out / "checkpoints" / "run.json"
    claim_folder(out, record, run | more)
    return record.parent


def claim_folder(out: Path, record: Path, run: dict[str, Any]) -> None:
    run = {"version": RUN_VERSION} | run
    if record.exists():
        earlier = json.loads(record.read_bytes())
        if changed := [key for key in run if earlier.get(key) != run[key]]:
            raise ValueError(f"{out} holds a run with different {changed[0]}: choose another --out")
    elif out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty, and holds no run to resume: choose another --out")
    else:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(run, indent=2), encoding="utf-8")
