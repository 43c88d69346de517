"""From labelled scans to a model's folder."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
from rich.console import Console
from rich.progress import track

from dermaflow.imaging.ultrasound.bmode import RANGE_DB
from dermaflow.imaging.ultrasound.echoes import Grey
from dermaflow.models.card import CARD, CLASSES, MALIGNANT, sha256
from dermaflow.models.reading import softmax
from dermaflow.models.ultrasound import FEATURES, Values, activations
from dermaflow.models.ultrasound_card import ENCODER, SKIN, WEIGHTS, Architecture, UltrasoundCard
from dermaflow.training.calibration import threshold_for
from dermaflow.training.metrics import auc
from dermaflow.training.ultrasound.dataset import Recording, read_recordings
from dermaflow.training.ultrasound.encoders import write_encoder
from dermaflow.training.ultrasound.network import Examples, Recipe, fit

RECIPES: dict[Architecture, Recipe] = {
    "ultrasound-svd": Recipe(hidden=(10, 10), decays=(0,), epochs=1000, mirrored=False),
    "ultrasound-dinov2": Recipe(hidden=(), decays=(0.3, 1, 3), epochs=200, mirrored=True),
}


@dataclass(frozen=True)
class Encoded:
    recording: Recording
    features: Values
    """A row for each frame."""
    mirrored: Values
    simulated: bool
    skin: bool | None
    """Whether its frames are high-frequency scans of skin. None if none of them shows."""


def train(arch: str, data: Path, out: Path, *, epochs: int | None = None, seed: int = 0) -> None:
    """Fits on the train split and chooses on val. The test split is not opened."""
    architecture = cast(Architecture, arch)
    recipe = replace(RECIPES[architecture], epochs=epochs or RECIPES[architecture].epochs)
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty: choose another --out")
    recordings = [each for each in read_recordings(data) if each.split != "test"]
    counts = Counter(each.label for each in recordings if each.split == "train")
    classes = sorted(counts)
    _check_classes(classes, recordings)

    with TemporaryDirectory() as scratch:
        write_encoder(architecture, Path(scratch, ENCODER))
        encoder = FEATURES[architecture](Path(scratch, ENCODER))
        encoded = encode([each for each in recordings if each.label in classes], encoder, recipe)
        fitting, val = ([e for e in encoded if e.recording.split == s] for s in ("train", "val"))
        layers = fit(recipe, examples(fitting, classes), examples(val, classes), seed)
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        copyfile(Path(scratch, ENCODER), out / ENCODER)
    np.savez(out / WEIGHTS, *layers)

    scores = malignancies(val, layers, classes)
    malignant = np.isin([each.recording.label for each in val], MALIGNANT)
    card = UltrasoundCard(
        architecture=architecture,
        classes=tuple(classes),
        tissue=_tissue(encoded, classes),
        simulated=any(each.simulated for each in encoded),
        range_db=RANGE_DB,
        threshold=round(min(threshold_for(scores[malignant]), 0.5), 4),
        counts=counts,
        seed=seed,
        trained_on=tuple(sorted({each.recording.digest for each in fitting})),
        sha256={name: sha256(out / name) for name in (ENCODER, WEIGHTS)},
    )
    (out / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
    print(f"{len(fitting)} files to fit and {len(val)} to choose, in classes {', '.join(classes)}.")
    print(f"On val: malignancy AUC {auc(malignant, scores):.3f}, threshold {card.threshold:.3f}.")
    if not card.threshold:
        print("With under 19 cancers in val no threshold is safe, so every lesion is referred.")
    if why := card.why_not_for(simulated=False):
        print(f"Real scans will get no probabilities: {why}.")
    if not card.tissue:
        print("If these are scans of skin, say so in a `tissue` column of the label table.")
    print(f"Wrote {out}. Judge it with: dermaflow evaluate {out} --data {data}")


def encode(
    recordings: Sequence[Recording], encoder: Callable[[Grey], Values], recipe: Recipe
) -> list[Encoded]:
    console, encoded = Console(stderr=True), []
    for each in track(recordings, "Reading", console=console, disable=not console.is_terminal):
        frames = each.frames()
        features = np.array([encoder(frame.pixels) for frame in frames])
        mirrored = [encoder(frame.pixels[:, ::-1].copy()) for frame in frames if recipe.mirrored]
        shown = [frame.high_frequency for frame in frames if frame.high_frequency is not None]
        encoded.append(
            Encoded(
                each,
                features,
                np.reshape(mirrored, (-1, features.shape[1])),
                each.simulated or any(frame.simulated for frame in frames),
                all(shown) if shown else None,
            )
        )
    return encoded


def examples(encoded: Sequence[Encoded], classes: list[str]) -> Examples:
    rows = [np.vstack([each.features, each.mirrored]) for each in encoded]
    labels = [classes.index(each.recording.label) for each in encoded]
    return Examples(np.vstack(rows), np.repeat(labels, [len(each) for each in rows]), len(classes))


def malignancies(encoded: Sequence[Encoded], layers: list[Values], classes: list[str]) -> Values:
    """For each file, the mean over its frames."""
    shares = [softmax(activations(each.features, layers)[-1]).mean(axis=0) for each in encoded]
    scores: Values = np.array(shares) @ np.isin(classes, MALIGNANT)
    return scores


def _check_classes(classes: list[str], recordings: Sequence[Recording]) -> None:
    if not 0 < np.isin(classes, MALIGNANT).sum() < len(classes):
        raise ValueError(
            "the train split needs a malignant class (such as BCC, SCC, MEL or malignant) and one "
            f"that is not; it has {', '.join(classes) or 'none'}"
        )
    if not any(each.split == "val" and each.label in classes for each in recordings):
        raise ValueError("there are too few files, or too few patients, to keep any back for val")


def _tissue(encoded: Sequence[Encoded], classes: list[str]) -> str | None:
    """What the table says. Failing that, the scans or their diagnoses may show skin."""
    if stated := {each.recording.tissue for each in encoded if each.recording.tissue}:
        return " and ".join(sorted(stated))
    shown = {each.skin for each in encoded}
    # Other organs have SCC and melanoma too, so the scans' own word counts for more.
    if False not in shown and (shown == {True} or set(classes) & set(CLASSES)):
        return SKIN
    return None
