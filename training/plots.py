"""The plots of an evaluation."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dermaflow.training import metrics
from dermaflow.training.evaluation import Evaluation
from dermaflow.training.outcomes import NO_ANSWER


def plot(evaluation: Evaluation, out: Path) -> Iterator[Path]:
    for name, draw in {"confusion": _confusion, "roc": _roc, "calibration": _calibration}.items():
        with matplotlib.rc_context({"text.parse_math": False}):
            figure = Figure(figsize=(5.6, 5.2), dpi=120, layout="constrained")
            draw(figure.subplots(), evaluation)
            figure.savefig(out / f"{name}.png")
        yield out / f"{name}.png"


def _confusion(axes: Axes, evaluation: Evaluation) -> None:
    table = evaluation.scores["confusion"]
    answers = list(next(iter(table.values())))
    counts = np.array([list(row.values()) for row in table.values()])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(count or ""), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(answers)), answers, rotation=45)
    axes.set_yticks(range(len(table)), list(table))
    axes.set(title="Pictures, shaded by share of the row", xlabel="Answer", ylabel="Truth")


def _roc(axes: Axes, evaluation: Evaluation) -> None:
    outcomes, overall = evaluation.outcomes, evaluation.scores["overall"]
    graded, typed = outcomes.malignant | outcomes.benign, outcomes.typed
    curves = {
        "malignancy": (outcomes.malignant[graded], outcomes.malignancy[graded]),
        "melanoma": (outcomes.truth[typed] == "MEL", outcomes.probability("MEL")[typed]),
    }
    for name, (truth, scores) in curves.items():
        if area := overall.get(f"{name}_auc"):
            axes.plot(*metrics.roc(truth, scores), label=f"{name}, AUC {area[0]:.3f}")
    if "malignancy_auc" in overall:
        point = 1 - overall["specificity"][0], overall["sensitivity"][0]
        axes.plot(*point, "ko", label="the card's threshold")
    _square(axes, "chance", title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")


def _calibration(axes: Axes, evaluation: Evaluation) -> None:
    outcomes = evaluation.outcomes
    scored = outcomes.answers != NO_ANSWER
    curves = {
        "likeliest class": (
            outcomes.probabilities.max(1),
            outcomes.answers == outcomes.truth,
            outcomes.known,
        ),
        "malignancy": (
            outcomes.malignancy,
            outcomes.malignant,
            outcomes.malignant | outcomes.benign,
        ),
    }
    for name, (claimed, true, usable) in curves.items():
        if (rows := scored & usable).any():
            x, y, counts = metrics.reliability(claimed[rows], true[rows])
            axes.plot(x, y, label=name)
            axes.scatter(x, y, s=10 + 400 * counts / counts.sum())
    title = "Calibration; larger dots hold more pictures"
    _square(axes, "perfect", title=title, xlabel="Probability given", ylabel="Share that is true")


def _square(axes: Axes, diagonal: str, **labels: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey", label=diagonal)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", **labels)
    axes.legend(loc="lower right", frameon=False)
