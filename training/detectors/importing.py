"""Makes a model folder of a detector that was trained with ultralytics."""

import ast
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dermaflow.models.boxes import BoxModel
from dermaflow.models.card import CANCERS, CARD, OTHER, BoxNetwork, Card, DetectorCard, Tier, sha256
from dermaflow.models.session import open_network
from dermaflow.training import runs
from dermaflow.training.architectures import require
from dermaflow.training.datasets.diagnoses import any_class
from dermaflow.training.datasets.folders import Tell, read_dataset
from dermaflow.training.detectors.recipes import (
    CONFIDENCE,
    LEAST_CONFIDENCE,
    YOLO_LICENCE,
    YOLO_OVERLAP,
)
from dermaflow.training.detectors.shrinking import LIMIT, finish_detector
from dermaflow.training.runs import Plan
from dermaflow.training.single import ONE_TIER
from dermaflow.training.survey import rendering

NETWORK = "yolo.onnx"
Fields = dict[str, Any]


def import_model(source: Path, plan: Plan, data: Path | None, out: Path, tell: Tell) -> Card:
    """With `data`, the model is calibrated on its val split. `out` appears whole or not at all."""
    convert = {".pt": _from_checkpoint, ".onnx": _from_onnx}.get(source.suffix.lower())
    if not convert:
        raise ValueError(f"{source} is neither a .pt nor an .onnx file")
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty: choose another --out")
    history = {"imported_from": source.name, "source_sha256": sha256(source)}
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        draft = _draft(folder, plan, *convert(source, folder / NETWORK, plan))
        draft = draft.model_copy(update={"training": history})
        _try_out(draft, folder, source)
        card = _calibrated(draft, folder, plan, data, tell) if data else _uncalibrated(draft)
        card.write(folder)
        shutil.copytree(folder, out, dirs_exist_ok=True, ignore=shutil.ignore_patterns(CARD))
    card.write(out)
    return card


def _from_checkpoint(source: Path, target: Path, plan: Plan) -> tuple[Mapping[int, str], Fields]:
    require("torch", "onnxscript", "ultralytics")
    from dermaflow.training.detectors.yolo import Yolo, read_checkpoint
    from dermaflow.training.export import export_detector

    body, trained_with = read_checkpoint(source, plan.trust)
    network, stride = Yolo(body).eval(), max(int(body.stride.max()), 32)
    side = plan.side or int(np.max(trained_with.get("imgsz", 640)))
    side += -side % stride
    # An end-to-end head is exported for as many rows as its example has room for.
    shape = (2, side, side, 3) if network.end_to_end else (2, 2 * stride, 3 * stride, 3)
    pictures = list(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    export_detector(network, target, pictures, any_size=not network.end_to_end)
    layout = {"fit": "pad", "output": "rows"} if network.end_to_end else {"fit": "pad-to-stride"}
    return body.names, {"width": side, "height": side, "stride": stride} | layout


def _from_onnx(source: Path, target: Path, plan: Plan) -> tuple[Mapping[int, str], Fields]:
    network = open_network(source, threads=1)
    notes = network.get_modelmeta().custom_metadata_map
    try:
        names, (height, width) = (ast.literal_eval(notes[key]) for key in ("names", "imgsz"))
        stride, task = max(int(notes["stride"]), 32), notes["task"]
        names = dict(names)
    except (KeyError, ValueError, SyntaxError, TypeError):
        raise ValueError(
            f"{source} lacks the class names and size that ultralytics notes in its exports:"
            " make it with `yolo export format=onnx`, or import the .pt file"
        ) from None
    if task != "detect":
        raise ValueError(f"{source} is a model for the task {task!r}, not for detection")
    fixed = isinstance(network.get_inputs()[0].shape[-1], int)
    if plan.side and fixed:
        raise ValueError(f"{source} was exported for {width}x{height} alone: leave out --side")
    if plan.side:
        width = height = plan.side + -plan.side % stride
    rows = notes.get("end2end") == "True" or network.get_outputs()[0].shape[-1] == 6
    shutil.copyfile(source, target)
    return names, {
        "width": width,
        "height": height,
        "stride": stride,
        "fit": "pad" if fixed else "pad-to-stride",
        "output": "rows" if rows else "anchors",
    }


def _draft(folder: Path, plan: Plan, names: Mapping[int, str], layout: Fields) -> DetectorCard:
    classes = [any_class(str(names[index])) or "UNKNOWN" for index in sorted(names)]
    if twice := [name for name in classes if classes.count(name) > 1]:
        raise ValueError(f"two of the model's classes both mean {twice[0]}: merge or rename them")
    licence = f"{YOLO_LICENCE} {plan.terms}"
    return DetectorCard(
        architecture=plan.architecture,
        classes=(*classes, OTHER) if len(classes) == 1 else tuple(classes),
        input=plan.input,
        rendering=rendering(plan.input),
        finder=BoxNetwork(
            file=NETWORK,
            licence=licence,
            confidence=CONFIDENCE,
            least_confidence=LEAST_CONFIDENCE,
            overlap=YOLO_OVERLAP,
            one_class=len(classes) == 1,
            **layout,
        ),
        tiers=ONE_TIER,
        licence=licence,
        sha256={NETWORK: sha256(folder / NETWORK)},
    )


def _try_out(draft: DetectorCard, folder: Path, source: Path) -> None:
    try:
        BoxModel(folder, card=draft).read(*[np.zeros((480, 640, 3), np.uint8)] * 2)
    except Exception as error:  # ONNX Runtime's exceptions have no common base.
        raise ValueError(f"{source} cannot score one RGB picture at a time: {error}") from error


def _calibrated(draft: DetectorCard, folder: Path, plan: Plan, data: Path, tell: Tell) -> Card:
    require("torch", "onnx")
    # No split is invented here: the model may have been trained on any picture.
    known = [sample for sample in read_dataset(data, tell) if sample.label in draft.classes]
    samples = [replace(sample, split=sample.split or "train") for sample in known]
    if known and not any(sample.split == "val" for sample in samples):
        raise ValueError(
            f"{data} has no val split: name the pictures that the model was not trained on, by a"
            " folder val/ or a split column"
        )
    if len({sample.label for sample in samples}) < 2:
        names = ", ".join(draft.classes)
        raise ValueError(f"calibrating needs two of the model's classes in {data}: {names}")
    return finish_detector(draft, folder, *runs.choose(samples, plan, tell), tell)


def _uncalibrated(draft: DetectorCard) -> Card:
    """Nothing is known of its errors, so it must never clear a lesion."""
    could_clear = set(CANCERS) <= set(draft.classes)
    outcome = "refers every lesion" if could_clear else "never advises against referral"
    return draft.model_copy(
        update={
            "tiers": dict.fromkeys(draft.tiers, Tier(threshold=0 if could_clear else 0.5)),
            "limits": (
                f"It was imported without --data, so it is uncalibrated, and {outcome}.",
                LIMIT,
            ),
        }
    )
