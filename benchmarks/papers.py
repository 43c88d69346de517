"""Times the papers' methods on one core, beside the libraries that they come from.

    python benchmarks/papers.py texture PICTURE
    python benchmarks/papers.py detectors DATA MODEL... [--side 640] [--int8]
    python benchmarks/papers.py verdict DATA

Each MODEL is a folder that `dermaflow train` wrote, with its checkpoints. Both sides get the same
weights and the pictures of `val`. `--side` runs a YOLO at another size, for its speed alone, and
`--int8` quantises it as `train` would from 320 pixels up.
Times are processor time, so other work on the computer counts for little.

`verdict` asks whether the shipped Gabor-CNN adds anything to the default model, on `val`.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch
from scipy.special import logit
from scipy.stats import entropy
from skimage import filters
from skimage.feature import graycomatrix, graycoprops
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from dermaflow.imaging import gabor, glcm
from dermaflow.imaging.pictures import load_picture
from dermaflow.models.boxes import BoxModel
from dermaflow.models.card import MALIGNANT, SHIPPED, Card, model_folder, sha256
from dermaflow.models.framing import extent
from dermaflow.models.gabor import grey_at
from dermaflow.models.serving import open_model
from dermaflow.training import metrics
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.detectors import pipeline, shrinking
from dermaflow.training.detectors.task import Detecting
from dermaflow.training.examples import Pool
from dermaflow.training.outcomes import OVERLAPS, Outcomes
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Sample
from dermaflow.training.survey import mode_of, renderer, survey

Rows = Any
"""A row for each box: its corners, score and class."""


def timed(work: Callable[[Any], Any], inputs: Iterable[Any]) -> tuple[float, list[Any]]:
    """The median time in ms, and the answers."""
    spent, answers = [], []
    for item in inputs:
        start = time.process_time()
        answers.append(work(item))
        spent.append(time.process_time() - start)
    return 1000 * float(np.median(spent)), answers


def skimage_bank(grey: Any) -> Any:
    thetas = np.radians(gabor.ORIENTATIONS_DEG)
    picture = grey.astype(np.float32)
    pairs = (filters.gabor(picture, 0.3, t, 2.5, n_stds=3.9 / math.cos(t)) for t in thetas)
    return np.array([np.hypot(*pair) for pair in pairs])


def skimage_features(grey: Any) -> Any:
    matrix = graycomatrix(grey, [1], [np.pi / 2], symmetric=True, normed=True)
    names = "contrast", "energy", "homogeneity", "correlation", "dissimilarity"
    known = {name: graycoprops(matrix, name).item() for name in names}
    levels = np.arange(256)
    gaps = np.bincount(np.abs(levels[:, None] - levels).ravel(), matrix.ravel())
    known |= {
        "inertia": known["contrast"],
        "difference_entropy": entropy(gaps),
        "difference_variance": gaps @ (levels - gaps @ levels) ** 2,
    }
    return np.array([known[name] for name in glcm.FEATURES])


def texture(path: Path) -> None:
    pairs = {"Gabor": (gabor.magnitudes, skimage_bank), "GLCM": (glcm.features, skimage_features)}
    for side in (128, 512):
        grey = gabor.equalise(grey_at(load_picture(path), side))
        for name, ways in pairs.items():
            (ours, got), (theirs, wanted) = (timed(way, [grey] * 15) for way in ways)
            print(
                f"{name} at {side}: {ours:.3f} ms against {theirs:.2f}, {theirs / ours:.1f} times;"
                f" largest difference {np.abs(got[0] - wanted[0]).max():.1g}"
            )


def library_predict(
    folder: Path, card: Card, val: Sequence[Sample], side: int
) -> Callable[[Any], Rows]:
    """The trained network, run by its own library at the card's confidence."""
    plan = Plan(card.architecture, side=card.finder.width, preset=card.training.get("preset"))
    recipe = pipeline.recipe_for(plan)
    network = Detecting(recipe, Pool(val), renderer("rgb")).network(pretrained=False)
    network.load_state_dict(torch.load(folder / f"checkpoints/{card.architecture}.pt")["average"])
    network.eval()
    if recipe.is_yolo:
        from ultralytics import YOLO

        model = YOLO(recipe.backbone)
        model.model = network.body
        return lambda rgb: model.predict(rgb[..., ::-1], imgsz=side)[0].boxes.data.numpy()
    network.detector.score_thresh = recipe.served("any", "").confidence

    @torch.inference_mode()
    def predict(rgb: Any) -> Rows:
        (found,) = network.detector([torch.from_numpy(rgb).permute(2, 0, 1) / 255])
        return np.c_[found["boxes"].numpy(), found["scores"].numpy(), found["labels"].numpy() - 1]

    return predict


def served_rows(model: BoxModel, rgb: Any) -> Rows:
    """The served boxes, with their scores before calibration: a row for each likely class."""
    rows = [
        [*seen.outline.box, score, label]
        for seen in model.look(rgb, rgb)
        for label, score in enumerate(np.exp(seen.logits))
        if seen.outline and score > model.card.finder.confidence
    ]
    return np.reshape(rows, (-1, 6))


def in_int8(model: BoxModel, folder: Path, pictures: Sequence[Any]) -> BoxModel:
    file = model.card.finder.file
    with TemporaryDirectory() as scratch:
        small = Path(scratch, file)
        shrinking.quantise(folder / file, small, [model.feed(each)[0] for each in pictures])
        return BoxModel(
            small.parent, card=model.card.model_copy(update={"sha256": {file: sha256(small)}})
        )


def mean_ap(found: Sequence[Rows], truth: Sequence[Any], labels: Sequence[int]) -> float:
    per_class = []
    for label in set(labels):
        scores, hits = [], []
        for rows, box, wanted in zip(found, truth, labels, strict=True):
            rows = rows[rows[:, 5] == label]
            rows = rows[np.argsort(-rows[:, 4])]
            boxes = [box] * (wanted == label)
            scores += rows[:, 4].tolist()
            hits += zip(
                *(metrics.match(rows[:, :4], boxes, least) for least in OVERLAPS), strict=True
            )
        table = np.array(hits, bool).reshape(-1, len(OVERLAPS))
        per_class.append(metrics.average_precision(np.array(scores), table, labels.count(label)))
    return 100 * float(np.mean(per_class))


def detectors(data: Path, folders: Sequence[Path], side: int | None, int8: bool) -> None:
    for folder in folders:
        card = Card.read(folder)
        samples = pipeline.usable(data, Plan("", classes=card.classes), lambda _: None)
        val = [sample for sample in samples if sample.split == "val"]
        predict = library_predict(folder, card, val, side or card.finder.width)
        if side:
            finder = card.finder.model_copy(update={"width": side, "height": side})
            card, val = card.model_copy(update={"finder": finder}), val[:15]
        model, render = BoxModel(folder, card=card), renderer(card.input, mode_of(card))
        pictures = [render(load_picture(sample.path)) for sample in val]
        if int8:
            examples = [s for s in samples if s.split == "train"][:: 250 if side else 32]
            model = in_int8(model, folder, [render(load_picture(s.path)) for s in examples])
        ours, _ = timed(lambda rgb, model=model: model.read(rgb, rgb), pictures)
        theirs, wanted = timed(predict, pictures)
        line = f"{card.architecture} at {card.finder.width}: {ours:.1f} ms against {theirs:.1f}"
        print(f"{line}, {theirs / ours:.1f} times", end="\n" if side else "; ")
        if not side:
            truth = [extent(s.mask(*p.shape[1::-1])) for s, p in zip(val, pictures, strict=True)]
            labels = [card.classes.index(sample.label) for sample in val]
            got = [served_rows(model, picture) for picture in pictures]
            both = (mean_ap(rows, truth, labels) for rows in (got, wanted))
            print("mAP50-95 {:.1f} against {:.1f}".format(*both))


def verdict(data: Path) -> None:
    """Logistic regression on one model's log-odds, or on both, cross-validated by lesion."""
    val = [sample for sample in read_dataset(data, print) if sample.split == "val"]
    models = open_model(SHIPPED), open_model(model_folder("shipped:gabor-cnn"))
    default, second = (Outcomes(m.card, m.tier, survey(m, val, m.name)) for m in models)
    questions = {"melanoma": ["MEL"], "malignancy": MALIGNANT}
    for name, classes in questions.items():
        truth, groups = np.isin(default.truth, classes), default.groups
        shares = np.c_[default.probability(*classes), second.probability("MEL")]
        odds = logit(shares.clip(1e-4, 1 - 1e-4))
        alone, both = (
            cross_val_predict(
                LogisticRegression(),
                x,
                truth,
                groups=groups,
                cv=GroupKFold(),
                method="decision_function",
            )
            for x in (odds[:, :1], odds)
        )

        def scores(rows: Any, truth: Any = truth, alone: Any = alone, both: Any = both) -> Any:
            one, two = (metrics.auc(truth[rows], each[rows]) for each in (alone, both))
            return {"alone": one, "with the Gabor-CNN": two, "gain": two - one}

        print(f"{models[0].name}, {name} AUC: {metrics.bootstrap(scores, groups)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("topic", choices=["texture", "detectors", "verdict"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--side", type=int)
    parser.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if arguments.topic == "texture":
        texture(arguments.paths[0])
    elif arguments.topic == "verdict":
        verdict(arguments.paths[0])
    else:
        detectors(arguments.paths[0], arguments.paths[1:], arguments.side, arguments.int8)
