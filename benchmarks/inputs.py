"""Asks whether a classifier should read RGB, SAVE or both, with a linear probe on frozen features.

    python benchmarks/inputs.py DATA

A probe costs minutes where three trainings would cost hours. Two differently flipped RGB views are
the control for `both`, which also doubles the features. Needs the `train` extra.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import MALIGNANT
from dermaflow.models.framing import resize
from dermaflow.training import metrics
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.networks import normalise
from dermaflow.training.recipes import RECIPES
from dermaflow.training.survey import progress, renderer, rendering

SIDE = 128
VIEWS = {"RGB": [0], "SAVE": [1], "RGB and SAVE": [0, 1], "RGB and flipped RGB": [0, 2]}


def features(paths: list[Path]) -> np.ndarray:
    """Pictures x (RGB, SAVE, flipped RGB) x channels."""
    network = timm.create_model(RECIPES["convnext"].backbone, pretrained=True, num_classes=0).eval()
    network.to(memory_format=torch.channels_last)
    save, rows = renderer("save"), []
    for start in progress(range(0, len(paths), 8), "Features"):
        pictures = [resize(load_picture(path), SIDE, SIDE) for path in paths[start : start + 8]]
        views = np.stack([view for p in pictures for view in (p, save(p), p[::-1, ::-1])])
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            rows.append(network(normalise(torch.from_numpy(views))).float().numpy())
    return np.concatenate(rows).reshape(len(paths), 3, -1)


def main(data: Path) -> None:
    samples = [s for s in splits.complete(read_dataset(data, print)) if s.split != "test"]
    x, y = features([s.path for s in samples]), np.array([s.label for s in samples])
    val = np.array([s.split == "val" for s in samples])
    truth, answers, malignancy = y[val], {}, {}
    for name, views in VIEWS.items():
        flat = x[:, views].reshape(len(x), -1)
        head = LogisticRegression(C=0.005 / len(views), class_weight="balanced", max_iter=300)
        shares = (
            make_pipeline(StandardScaler(), head).fit(flat[~val], y[~val]).predict_proba(flat[val])
        )
        answers[name] = head.classes_[shares.argmax(1)]
        malignancy[name] = shares[:, np.isin(head.classes_, MALIGNANT)].sum(1)

    def scores(rows: np.ndarray) -> dict[str, float]:
        found = {}
        for name in VIEWS:
            accuracy = metrics.balanced_accuracy(truth[rows], answers[name][rows])
            found[f"{name}: balanced accuracy"] = accuracy
            found[f"{name}: gain over RGB"] = accuracy - found["RGB: balanced accuracy"]
            malignant = np.isin(truth[rows], MALIGNANT)
            found[f"{name}: malignancy AUC"] = metrics.auc(malignant, malignancy[name][rows])
        return found

    print(
        f"SAVE rendering {rendering('save')}; {val.sum()} pictures of val; 95% intervals by lesion"
    )
    groups = np.array([s.group for s in samples])[val]
    for name, interval in metrics.bootstrap(scores, groups, shares=False).items():
        print("{:42} {:6.3f} ({:.3f} to {:.3f})".format(name, *interval))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
