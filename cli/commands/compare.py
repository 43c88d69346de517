from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dermaflow.cli.commands import train as options
from dermaflow.cli.commands.train import Device, InputChoice, listed


class Split(StrEnum):
    VAL = "val"
    TEST = "test"


def compare(
    data: options.Data,
    out: Annotated[Path, typer.Option(help="A new folder, or a comparison to go on with.")],
    models: Annotated[
        str, typer.Option(metavar="A,B", help="Dermoscopy architectures, as `train` names them.")
    ] = "yolov8,yolov10,yolo11,ssdlite,ssd",
    inputs: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="The first is the baseline. gabor-cnn has its ablations instead."
        ),
    ] = "rgb,save",
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many runs of each.")] = 3,
    classes: options.Classes = None,
    epochs: options.Epochs = None,
    side: options.Side = None,
    batch: options.Batch = None,
    preset: options.PresetChoice = None,
    split: Annotated[
        Split, typer.Option(case_sensitive=False, help="The pictures to score.")
    ] = Split.TEST,
    resplit: options.Resplit = False,
    device: options.DeviceChoice = Device.AUTO,
) -> None:
    """Train models on several inputs and seeds, and test whether the input matters.

    Writes each class's precision, recall and F1 with intervals, a paired test within each model,
    and a plot. Every run is a model in OUT/runs. The same command resumes after an interruption,
    and may add models, inputs or seeds. The Gabor-CNN is not tuned here.

    \b
    dermaflow compare --data pictures --out save-or-not --classes AK,BCC,SK
    dermaflow compare --data pictures --out ablations --models gabor-cnn
    """
    from dermaflow.training.comparison import report, running, statistics
    from dermaflow.training.runs import Plan

    names, kinds = listed(models.lower()), listed(inputs.lower())
    if not names or not kinds or set(kinds) - set(InputChoice):
        raise ValueError(f"name one model or more, and inputs from {', '.join(InputChoice)}")
    base = Plan(
        architecture="",
        classes=listed(classes),
        epochs=epochs,
        side=side,
        batch=batch,
        preset=preset and preset.value,
        trials=0,
        resplit=resplit,
        device=device.value,
    )
    todo = running.runs_of(base, names, kinds, seeds)
    results = running.run_all(todo, data, out, split.value, typer.echo)
    scores = statistics.summarise(results, split.value)
    report.show(scores)
    report.write(scores, out)
    typer.echo(f"Wrote {out / 'report.md'}, with comparison.png and scores.json.")
