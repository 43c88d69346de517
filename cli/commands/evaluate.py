import json
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dermaflow.cli.commands.train import Device


class TierChoice(StrEnum):
    LIVE = "live"
    CAPTURE = "capture"


class Split(StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"
    ALL = "all"


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            help="A folder from `dermaflow train`; or default, shipped:ssdlite-save"
            " or shipped:gabor-cnn."
        ),
    ],
    data: Annotated[
        Path, typer.Option(help="A labelled data set, in any layout that train reads.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="A new folder for tables and plots. Unset: evaluation, evaluation-2, ..."
        ),
    ] = None,
    split: Annotated[
        Split | None,
        typer.Option(
            case_sensitive=False,
            help="Unset: test or, without splits, all that the model never saw.",
        ),
    ] = None,
    tier: Annotated[TierChoice, typer.Option(help="Which tier to judge.")] = TierChoice.CAPTURE,
    collection: Annotated[str | None, typer.Option(help="Score this collection only.")] = None,
    resplit: Annotated[
        bool, typer.Option("--resplit", help="Ignore the data set's splits.")
    ] = False,
    video: Annotated[
        bool,
        typer.Option("--video", help="Also restage the pictures as live video, and score those."),
    ] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Write the main scores into the model's card.")
    ] = False,
    threads: Annotated[int | None, typer.Option(min=1, help="Unset: one for each core.")] = None,
    device: Annotated[
        Device, typer.Option(help="cuda needs onnxruntime-gpu; auto takes it where it works.")
    ] = Device.AUTO,
) -> None:
    """Judge a model on labelled pictures, with the code that serves it.

    Prints the scores with 95% intervals, and writes them with a confusion matrix, ROC curves and a
    calibration plot. Lesions that the model was trained on are refused.

    Example: dermaflow evaluate default --data pictures --out scores
    """
    from dermaflow.models.card import CARD, SHIPPED, model_folder

    folder = SHIPPED if model == "default" and not Path(model).exists() else model_folder(model)
    out = out or _unused("evaluation")
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty: choose another --out")
    if _modality(folder / CARD) == "ultrasound":
        from dermaflow.training import ultrasound

        if collection or resplit or video or record or device is Device.CUDA:
            raise ValueError("an ultrasound model takes only --data, --out and --split")
        ultrasound.evaluate(folder, data, out, split=(split or Split.TEST).value)
        return

    from dermaflow.training import evaluation, report

    result = evaluation.evaluate(
        folder,
        data,
        typer.echo,
        tier=tier.value,
        split=split.value if split else None,
        collection=collection,
        resplit=resplit,
        as_video=video,
        threads=threads or min(os.cpu_count() or 1, 8),
        device=device.value,
    )
    report.show(result)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    report.write(result, out)
    if record:
        evaluation.record(result, folder, tier.value, data, collection)
    typer.echo(f"Wrote {out / 'report.md'}, with its plots, scores.json and predictions.jsonl.")


def _unused(name: str) -> Path:
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = Path(f"{name}-{number}")
    return path


def _modality(card: Path) -> object:
    """None for a card that cannot be read: loading the model then says what is wrong with it."""
    try:
        return json.loads(card.read_bytes())["modality"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
