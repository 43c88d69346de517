from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class InputChoice(StrEnum):
    RGB = "rgb"
    SAVE = "save"
    BOTH = "both"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Preset(StrEnum):
    PAPER = "paper"


Data = Annotated[
    Path, typer.Option(help="Pictures with a label table, class folders, or a YOLO or COCO export.")
]
Epochs = Annotated[int | None, typer.Option(min=1, help="Unset: each network's own number.")]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B", help="Learn only these classes, such as AK,BCC,SK.")
]
Resplit = Annotated[
    bool, typer.Option("--resplit", help="Ignore the data set's splits and make new ones.")
]
DeviceChoice = Annotated[Device, typer.Option(help="auto takes CUDA if there is one.")]
Licence = Annotated[str | None, typer.Option(help="The weights' licence and credit, for the card.")]
PresetChoice = Annotated[
    Preset | None,
    typer.Option(case_sensitive=False, help="The published protocol, which needs a GPU's speed."),
]
Side = Annotated[
    int | None, typer.Option(min=1, help="The input size of a detector or gabor-cnn, in pixels.")
]
Batch = Annotated[
    int | None, typer.Option(min=2, max=1024, help="A detector's pictures a step. Unset: 16.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Load a .pt file without restriction: it may run any code.")
]


def listed(text: str | None) -> tuple[str, ...]:
    """The names in a list with commas, each once."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def train(
    arch: Annotated[
        str,
        typer.Argument(
            help="mobilenet (quickest), convnext, dinov2, duo (mobilenet and convnext), ensemble"
            " (those two, taught by three more: for a GPU); the papers' yolov8, yolov10, yolo11,"
            " ssd, ssdlite and gabor-cnn; or one that starts with ultrasound-."
        ),
    ],
    data: Data,
    out: Annotated[Path, typer.Option(help="The model's folder: new, or a run to resume.")],
    input: Annotated[
        InputChoice, typer.Option(case_sensitive=False, help="White light, SAVE, or both.")
    ] = InputChoice.RGB,
    classes: Classes = None,
    epochs: Epochs = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    own_finder: Annotated[
        bool,
        typer.Option(
            "--own-finder", help="Train the outlining network too, on the data set's masks."
        ),
    ] = False,
    leave_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLLECTION", help="Keep a collection back, to test on. May be repeated."
        ),
    ] = None,
    resplit: Resplit = False,
    only: Annotated[
        str | None,
        typer.Option(metavar="NETWORK", help="Train one network and stop: to run several at once."),
    ] = None,
    device: DeviceChoice = Device.AUTO,
    compiled: Annotated[
        bool, typer.Option("--compile", help="Use torch.compile, which needs a C++ compiler.")
    ] = False,
    preset: PresetChoice = None,
    side: Side = None,
    batch: Batch = None,
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A YOLO's .pt file to start from."),
    ] = None,
    trust: Trust = False,
    no_gabor: Annotated[
        bool, typer.Option("--no-gabor", help="gabor-cnn: leave the Gabor filters out.")
    ] = False,
    plain_cnn: Annotated[
        bool, typer.Option("--plain-cnn", help="gabor-cnn: one branch in place of the two.")
    ] = False,
    trials: Annotated[
        int | None,
        typer.Option(min=0, help="gabor-cnn: short runs to tune it by. Unset: 6. 0: no tuning."),
    ] = None,
    licence: Licence = None,
    limit: Annotated[
        list[str] | None, typer.Option(help="A known limit, for the card. May be repeated.")
    ] = None,
) -> None:
    """Train a model on your own labelled data.

    Writes ONNX networks and a card, calibrated on the val split. The test split is left for
    `dermaflow evaluate`. To resume after an interruption, run the same command again.

    \b
    dermaflow train mobilenet --data pictures --out my-model
    dermaflow train ssdlite --data pictures --out my-ssdlite --input save --classes AK,BCC,SK
    dermaflow analyze mole.jpg --out results --set detector.model=my-model
    """
    from dermaflow.training import architectures
    from dermaflow.training.runs import Plan

    plan = Plan(
        architecture=arch.lower(),
        input=input.value,
        epochs=epochs,
        seed=seed,
        own_finder=own_finder,
        leave_out=tuple(leave_out or ()),
        resplit=resplit,
        only=only,
        device=device.value,
        compiled=compiled,
        licence=licence,
        limits=tuple(limit or ()),
        classes=listed(classes),
        preset=preset and preset.value,
        side=side,
        batch=batch,
        weights=weights,
        trust=trust,
        no_gabor=no_gabor,
        plain_cnn=plain_cnn,
        trials=trials,
    )
    if (arch := plan.architecture) not in architectures.NAMES:
        from dermaflow.training import ultrasound

        if arch not in ultrasound.ARCHITECTURES:
            names = ", ".join([*architectures.NAMES, *ultrasound.ARCHITECTURES])
            raise ValueError(f"there is no architecture {arch!r}; there are {names}")
        if set(architectures.given(plan)) - {"epochs", "seed", "device"}:
            raise ValueError(f"{arch} takes only --data, --out, --epochs and --seed")
        ultrasound.train(arch, data, out, epochs=epochs, seed=seed)
    elif card := architectures.pipeline_for(plan).train(plan, data, out, typer.echo):
        from dermaflow.training import report

        report.show_card(card)
        command = f"dermaflow evaluate {out} --data {data}" + " --resplit" * resplit
        typer.echo(f"Wrote {out}. Judge it with: {command}")
