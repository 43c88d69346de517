"""Block maps and classifiers on a labelled set of B-mode pictures, such as BrEaST-Lesions-USG.

    python benchmarks/ultrasound_standin.py FOLDER [--test]

FOLDER/labels.csv has the columns image, label, split and mask. `test` is read only on request.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.tables import read_table
from dermaflow.imaging.ultrasound.blocks import block_means, dct_activity, suspicion
from dermaflow.models.ultrasound import FEATURES
from dermaflow.training.metrics import auc, bootstrap
from dermaflow.training.ultrasound.dataset import read_recordings
from dermaflow.training.ultrasound.encoders import write_encoder
from dermaflow.training.ultrasound.network import fit
from dermaflow.training.ultrasound.pipeline import RECIPES, encode, examples, malignancies

BLOCK = 16
REPEATS = 5


def centrality(pixels: np.ndarray, block: int) -> np.ndarray:
    """A control that ignores the picture: sonographers put the lesion in the middle."""
    rows, columns = block_means(pixels, block).shape
    y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    return -np.hypot(y, x)


MAPS = {
    "published": lambda pixels, block: -dct_activity(pixels, block),
    "default": suspicion,
    "position alone": centrality,
}


def score_maps(folder: Path, splits: tuple[str, ...]) -> None:
    rows = [row for row in read_table(folder / "labels.csv").rows if row["split"] in splits]
    pictures = [load_picture(folder / row["image"])[..., 0] for row in rows]
    truths = [
        block_means(
            load_picture(folder / row["mask"])[..., 0] if row["mask"] else 0 * pixels, BLOCK
        )
        > 127
        for row, pixels in zip(rows, pictures, strict=True)
    ]
    for name, score in MAPS.items():
        maps = [score(pixels, BLOCK) for pixels in pictures]
        pooled = auc(np.concatenate(truths, axis=None), np.concatenate(maps, axis=None))
        each = np.nanmean([auc(t.ravel(), m.ravel()) for t, m in zip(truths, maps, strict=True)])
        print(f"block AUC, {'+'.join(splits)}, {name}: {each:.3f} a picture, {pooled:.3f} pooled")


def score_classifier(folder: Path, architecture: str, with_test: bool) -> None:
    recipe = RECIPES[architecture]
    recordings = [each for each in read_recordings(folder) if with_test or each.split != "test"]
    classes = sorted({each.label for each in recordings})
    with TemporaryDirectory() as scratch:
        write_encoder(architecture, encoder := Path(scratch, "encoder.onnx"))
        encoded = np.array(encode(recordings, FEATURES[architecture](encoder), recipe))
    malignant = np.array([each.label == "MALIGNANT" for each in recordings])
    split = np.array([each.split for each in recordings])

    def predict(train, val, unseen, seed):
        parts = (examples(encoded[rows], classes) for rows in (train, val))
        return malignancies(encoded[unseen], fit(recipe, *parts, seed), classes)

    known, areas = np.flatnonzero(split != "test"), []
    for seed in range(REPEATS):
        scores, folds = np.zeros(len(known)), StratifiedKFold(5, shuffle=True, random_state=seed)
        for seen, unseen in folds.split(known, malignant[known]):
            train, val = train_test_split(
                known[seen], test_size=0.2, stratify=malignant[known[seen]], random_state=seed
            )
            scores[unseen] = predict(train, val, known[unseen], seed)
        areas.append(auc(malignant[known], scores))
    print(f"{architecture}: AUC {np.mean(areas):.3f} +- {np.std(areas):.3f}, 5-fold on train+val")
    if with_test:
        truth = malignant[split == "test"]
        scores = predict(split == "train", split == "val", split == "test", 0)
        [area] = bootstrap(
            lambda rows: {"auc": auc(truth[rows], scores[rows])}, np.arange(len(truth))
        ).values()
        print("{}: AUC {:.3f} ({:.2f}-{:.2f}) on test".format(architecture, *area))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    score_maps(arguments.folder, ("train", "val"))
    if arguments.test:
        score_maps(arguments.folder, ("test",))
    for architecture in RECIPES:
        score_classifier(arguments.folder, architecture, arguments.test)


if __name__ == "__main__":
    main()
