"""Fits the network that tells the quality gate whether a frame is skin, and in focus."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from dermaflow.imaging.quality.gate import Gate
from dermaflow.imaging.quality.measures import detail, measure, thumbnail
from dermaflow.models.session import open_network
from dermaflow.training.quality import examples
from dermaflow.training.quality.effects import skin_colours
from dermaflow.training.quality.examples import Example
from dermaflow.training.quality.network import BACKBONE, Features, Head, Network, fit_head

# Log odds, chosen on `val`. They lie below even odds because taking a frame again costs little.
NOT_SKIN_THRESHOLD = -2
BLURRED_THRESHOLD = -1

ABOUT = {
    "format_version": "1",
    "backbone": f"timm/{BACKBONE}, Apache-2.0",
    "licence": "CC BY-NC 4.0, as are the ISIC Archive pictures that it was fitted on",
}


@dataclass(frozen=True)
class Encoded:
    """Examples as the heads see them."""

    kinds: NDArray[np.str_]
    features: torch.Tensor
    detail: torch.Tensor
    not_skin: torch.Tensor
    blurred: torch.Tensor
    """NaN where it does not matter."""


def encode(stream: Iterable[Example], features: Features) -> Encoded:
    kinds, labels, pooled, details = [], [], [], []
    remaining = iter(stream)
    while batch := list(islice(remaining, 16)):
        views = [measure(example.rgb).view for example in batch]
        pooled.append(features(torch.from_numpy(np.stack([thumbnail(view) for view in views]))))
        details += [detail(view) for view in views]
        kinds += [example.kind for example in batch]
        labels += [(example.not_skin, example.blurred) for example in batch]
    fine = torch.from_numpy(np.stack(details))
    not_skin, blurred = torch.from_numpy(np.array(labels, np.float32)).T
    return Encoded(
        np.array(kinds), torch.cat([torch.cat(pooled), fine], 1), fine, not_skin, blurred
    )


def draw_examples(data: Path, spectra: Path, others: list[Path], split: str) -> Iterator[Example]:
    training = split == "train"
    rng = np.random.default_rng(int(training))
    tones = skin_colours(spectra)
    pictures = examples.other_pictures(others, held_out=not training)
    return chain(
        examples.of_skin(examples.dermoscopy_files(data, split), tones, rng),
        examples.of_other_things(pictures, tones, rng, *((9, 350) if training else (4, 50))),
    )


def fit_heads(train: Encoded) -> tuple[Head, Head]:
    torch.manual_seed(0)
    not_skin = fit_head(train.features, train.not_skin, width=128, dropout=0.2, epochs=20)
    known = ~train.blurred.isnan()
    blurred = fit_head(train.detail[known], train.blurred[known], width=96, dropout=0, epochs=80)
    not_skin.threshold.fill_(NOT_SKIN_THRESHOLD)
    blurred.threshold.fill_(BLURRED_THRESHOLD)
    return not_skin, blurred


def report(val: Encoded, not_skin: Head, blurred: Head) -> None:
    scores = torch.stack([not_skin(val.features), blurred(val.detail)], dim=1)
    print(f"{'val':12} {'count':>6} {'not skin':>9} {'blurred':>9} {'either':>9}")
    for kind in dict.fromkeys(val.kinds):
        faults = scores[val.kinds == kind].numpy() > 0
        shares = (*faults.mean(axis=0), faults.any(axis=1).mean())
        print(f"{kind:12} {len(faults):6}", *(f"{share:9.1%}" for share in shares))


def export(network: Network, out: Path, example: Example) -> None:
    view = measure(example.rgb).view
    inputs = torch.from_numpy(thumbnail(view)[None]), torch.from_numpy(detail(view)[None])
    network.export(out, *inputs, about=ABOUT)
    served = Gate(open_network(out, threads=1)).scores(view)
    np.testing.assert_allclose(served, network(*inputs).numpy(), atol=0.01)


def main(
    others: Annotated[list[Path], typer.Argument(help="Folders of pictures that are not skin.")],
    data: Annotated[Path, typer.Option(help="Folder with labels.csv, images/ and masks/.")],
    spectra: Annotated[Path, typer.Option(help="Table of skin spectra, a column a wavelength.")],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
) -> None:
    """Fit the quality gate's network on `train`, and report on `val`."""
    if out.exists():
        raise typer.BadParameter(f"{out} exists already", param_hint="--out")
    features = Features()
    train, val = (
        encode(draw_examples(data, spectra, others, split), features) for split in ("train", "val")
    )
    heads = fit_heads(train)
    report(val, *heads)
    export(Network(features, *heads), out, next(draw_examples(data, spectra, others, "val")))


if __name__ == "__main__":
    typer.run(main)
