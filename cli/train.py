from enum import StrEnum
from importlib.util import find_spec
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


def train(
    arch: Annotated[
        str,
        typer.Argument(
            help="mobilenet (quickest), convnext (as shipped), dinov2, ensemble (convnext and"
            " dinov2), or one that starts with ultrasound-."
        ),
    ],
    data: Annotated[
        Path,
        typer.Option(help="Pictures with a label table, class folders, or a YOLO or COCO export."),
    ],
    out: Annotated[Path, typer.Option(help="The model's folder: new, or a run to resume.")],
    input: Annotated[
        InputChoice, typer.Option(case_sensitive=False, help="White light, SAVE, or both.")
    ] = InputChoice.RGB,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Unset: each network's own number.")
    ] = None,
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
    resplit: Annotated[
        bool, typer.Option("--resplit", help="Ignore the data set's splits and make new ones.")
    ] = False,
    only: Annotated[
        str | None,
        typer.Option(metavar="NETWORK", help="Train one network and stop: to run several at once."),
    ] = None,
    device: Annotated[Device, typer.Option(help="auto takes CUDA if there is one.")] = Device.AUTO,
    compiled: Annotated[
        bool, typer.Option("--compile", help="Use torch.compile, which needs a C++ compiler.")
    ] = False,
    licence: Annotated[
        str | None, typer.Option(help="The weights' licence and credit, for the card.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(help="A known limit, for the card. May be repeated.")
    ] = None,
) -> None:
    """Train a model on your own labelled data.

    Writes ONNX networks and a card, calibrated on the val split. The test split is left for
    `dermaflow evaluate`. To resume after an interruption, run the same command again.

    Example: dermaflow train mobilenet --data pictures --out my-model

    Then: dermaflow analyze mole.jpg --out results --set detector.model=my-model
    """
    from dermaflow.training.recipes import ARCHITECTURES

    arch = arch.lower()
    if arch not in ARCHITECTURES:
        from dermaflow.training import ultrasound

        if arch not in ultrasound.ARCHITECTURES:
            names = ", ".join([*ARCHITECTURES, *ultrasound.ARCHITECTURES])
            raise ValueError(f"there is no architecture {arch!r}; there are {names}")
        if any([input != "rgb", own_finder, leave_out, resplit, only, compiled, licence, limit]):
            raise ValueError(f"{arch} takes only --data, --out, --epochs and --seed")
        ultrasound.train(arch, data, out, epochs=epochs, seed=seed)
        return
    if missing := [name for name in ("torch", "timm", "onnxscript") if not find_spec(name)]:
        raise ValueError(f"training needs {missing[0]}: install dermaflow with its `train` extra")

    from dermaflow.training import pipeline, report

    plan = pipeline.Plan(
        architecture=arch,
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
    )
    if card := pipeline.train(plan, data, out, typer.echo):
        report.show_card(card)
        typer.echo(f"Wrote {out}. Judge it with: dermaflow evaluate {out} --data {data}")
