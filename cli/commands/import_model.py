from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dermaflow.cli.commands.train import Licence, Trust


class Pictures(StrEnum):
    RGB = "rgb"
    SAVE = "save"


def import_model(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A .pt file, or its ONNX export.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    data: Annotated[
        Path | None,
        typer.Option(help="Its data set, in white light, to calibrate on the val split."),
    ] = None,
    input: Annotated[
        Pictures,
        typer.Option(
            case_sensitive=False, help="save: it learned from `dermaflow enhance`'s output."
        ),
    ] = Pictures.RGB,
    side: Annotated[
        int | None, typer.Option(min=64, max=4096, help="Unset: the size it was trained at.")
    ] = None,
    trust: Trust = False,
    licence: Licence = None,
) -> None:
    """Turn your own ultralytics detector into a model that runs here.

    A .pt file is read with restricted loading, and needs the `train` extra. Without --data the
    model is uncalibrated, and never advises against referral.

    \b
    dermaflow import-model best.pt --out my-yolo --data pictures
    dermaflow analyze mole.jpg --out results --set detector.model=my-yolo
    """
    from dermaflow.training.detectors import importing
    from dermaflow.training.runs import Plan

    plan = Plan("yolo", input.value, side=side, trust=trust, licence=licence)
    card = importing.import_model(file, plan, data, out, typer.echo)
    typer.echo("\n".join([f"Classes: {', '.join(card.classes)}.", *card.limits]))
    typer.echo(f"Wrote {out}. Run it with: --set detector.model={out}")
