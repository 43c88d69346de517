"""Judges an ultrasound model on labelled scans, with the code that serves it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.models.card import MALIGNANT
from dermaflow.models.ultrasound import UltrasoundModel, Values
from dermaflow.training import metrics
from dermaflow.training.ultrasound.dataset import Recording, read_recordings


def evaluate(model: Path, data: Path, out: Path, *, split: str = "test") -> None:
    """Prints the scores, and writes scores.json, predictions.jsonl and roc.png."""
    served = UltrasoundModel(model)
    card = served.card
    recordings = [each for each in read_recordings(data) if split in ("all", each.split)]
    if not recordings:
        raise ValueError(f"{data} has no {split} split: choose another with --split")
    seen = [each for each in recordings if each.digest in card.trained_on]
    if seen and split != "train":
        raise ValueError(
            f"the model was trained on {len(seen)} of these files, such as {seen[0].path}, "
            "which would inflate every score"
        )

    predictions = [_predict(served, each) for each in recordings]
    truth = np.array([each.label for each in recordings])
    answers = np.array([line["answer"] for line in predictions])
    malignancy = np.array([line["malignancy"] for line in predictions])
    malignant, referred = np.isin(truth, MALIGNANT), malignancy >= card.threshold

    def measures(rows: Any) -> dict[str, float]:
        return {
            "malignancy_auc": metrics.auc(malignant[rows], malignancy[rows]),
            "sensitivity": metrics.mean(referred[rows][malignant[rows]]),
            "specificity": metrics.mean(~referred[rows][~malignant[rows]]),
            "balanced_accuracy": metrics.balanced_accuracy(truth[rows], answers[rows]),
        }

    overall = metrics.bootstrap(measures, np.array([each.group for each in recordings]))
    scores = {
        "version": 1,
        "model": card.name,
        "split": split,
        "files": len(recordings),
        "tissue": card.tissue,
        "simulated": card.simulated or any(line["simulated"] for line in predictions),
        "threshold": card.threshold,
        "overall": overall,
        "confusion": {
            label: {name: int(np.sum(answers[truth == label] == name)) for name in card.classes}
            for label in sorted(set(truth))
        },
    }
    title = f"{card.name} on {len(recordings)} {'SIMULATED ' * bool(scores['simulated'])}files"
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    (out / "scores.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
    lines = "".join(json.dumps(line) + "\n" for line in predictions)
    (out / "predictions.jsonl").write_text(lines, encoding="utf-8")
    if "malignancy_auc" in overall:
        _plot_roc(malignant, malignancy, title, out / "roc.png")

    print(f"{title} ({split}), with 95% intervals, at a threshold of {card.threshold:.3f}:")
    for name, interval in overall.items():
        print("  {:<18} {:.3f} ({:.2f}-{:.2f})".format(name, *interval))
    if why := card.why_not_for(simulated=False):
        print(f"These scores say nothing of real skin: {why}.")
    print(f"Wrote {out}.")


def _predict(served: UltrasoundModel, recording: Recording) -> dict[str, Any]:
    frames = recording.frames()
    shares = np.mean([[*served.probabilities(frame.pixels).values()] for frame in frames], axis=0)
    probabilities = dict(zip(served.card.classes, shares.round(4).tolist(), strict=True))
    return {
        "source": str(recording.path),
        "simulated": recording.simulated or any(frame.simulated for frame in frames),
        "label": recording.label,
        "answer": served.card.classes[shares.argmax()],
        "malignancy": round(served.card.malignancy(probabilities), 4),
        "probabilities": probabilities,
    }


def _plot_roc(malignant: Any, malignancy: Values, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.6, 5.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    area = metrics.auc(malignant, malignancy)
    axes.plot(*metrics.roc(malignant, malignancy), label=f"malignancy, AUC {area:.3f}")
    axes.set(title=title, xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path)
