"""Writes an evaluation for people (tables) and for programs (JSON)."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dermaflow.models.card import Card, Tier
from dermaflow.training.evaluation import Evaluation

Rows = list[list[str]]

TITLES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "malignancy_auc": "Malignancy AUC",
    "specificity_at_95_sensitivity": "Specificity at 95% sensitivity",
    "melanoma_auc": "Melanoma AUC",
    "ak_bcc_sk_accuracy": "AK/BCC/SK accuracy",
    "calibration_error": "Calibration error",
    "sensitivity": "Sensitivity",
    "melanoma_sensitivity": "Melanoma sensitivity",
    "specificity": "Specificity",
    "cancers_cleared": "Cancers given `refer: false`",
    "uncertain": "Share `uncertain`",
    "no_lesion": "Share `no_lesion`",
    "dice": "Outline Dice",
    "melanoma_pixel_sensitivity": "Melanoma outlines: pixel sensitivity",
    "melanoma_pixel_specificity": "Melanoma outlines: pixel specificity",
    "melanoma_pixel_accuracy": "Melanoma outlines: pixel accuracy",
    "box_ap50": "Box AP50, any class",
    "box_ap50_95": "Box AP50-95, any class",
    "box_map50": "Box mAP50",
    "box_map50_95": "Box mAP50-95",
    "two_lesions_found": "Two lesions: both found",
    "cancer_beside_benign_cleared": "A cancer beside a benign lesion: `refer: false`",
    "plain_skin_empty": "Plain skin: `no_lesion`",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
_BY_GROUP = "balanced_accuracy", "malignancy_auc", "melanoma_auc", "sensitivity", "specificity"


def show_card(card: Card) -> None:
    live = card.tiers["live"]
    tiers: Mapping[Any, Tier] = card.tiers if live.passes else {card.architecture: live}
    scores: dict[str, Any] = {name: tier.scores["val"] for name, tier in tiers.items()}
    rows = [["Threshold", *(f"{tier.threshold:.3f}" for tier in tiers.values())]]
    for name in next(iter(scores.values())):
        rows.append([TITLES[name], *(f"{part.get(name, 0):.3f}" for part in scores.values())])
    print_table([["On val", *scores], *rows])
    print(*card.limits, sep="\n")


def show(evaluation: Evaluation) -> None:
    print(_summary(evaluation.scores))
    for rows in _tables(evaluation.scores):
        print_table(rows)


def write(evaluation: Evaluation, out: Path) -> None:
    from dermaflow.training.plots import plot

    scores, outcomes = evaluation.scores, evaluation.outcomes
    (out / "scores.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
    with (out / "predictions.jsonl").open("w", encoding="utf-8") as file:
        for sample, reading in zip(outcomes.samples, outcomes.readings, strict=True):
            worst = reading.lesions[0] if reading.lesions else None
            line = {
                "source": str(sample.path),
                "label": sample.label,
                "status": reading.status,
                "refer": reading.refer,
                "malignancy": worst and worst.malignancy,
                "probabilities": worst and worst.probabilities,
            }
            print(json.dumps(line), file=file)
    pictures = [f"![{path.stem}]({path.name})" for path in plot(evaluation, out)]
    parts = ["# Evaluation", _summary(scores), *map(markdown, _tables(scores)), *pictures]
    (out / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _summary(scores: Mapping[str, Any]) -> str:
    return (
        f"{scores['model']} on {scores['split']}: {scores['pictures']} pictures of"
        f" {scores['lesions']} lesions or patients, which the 95% intervals resample."
        f" Sensitivity and specificity are at the card's threshold, {scores['threshold']:.3f}."
    )


def _tables(scores: Mapping[str, Any]) -> Iterator[Rows]:
    yield _listing("Score", scores["overall"])
    yield _grid("Class", scores["classes"], ("precision", "recall", "f1"))
    for title, key in (("Collection", "collections"), ("Skin tone", "skin_tones")):
        if scores[key]:
            yield _grid(title, scores[key], _BY_GROUP)
    if video := scores.get("video"):
        yield _grid("Simulated video", video["scenes"], (*_BY_GROUP, "dice", "uncertain"))
        yield _listing("Simulated video", video)


def _listing(title: str, scores: Mapping[str, Any]) -> Rows:
    return [[title, "Value"], *([TITLES[n], _cell(scores[n])] for n in TITLES if n in scores)]


def _grid(title: str, parts: Mapping[str, Any], columns: Sequence[str]) -> Rows:
    rows = [[title, "Pictures", *(TITLES[column] for column in columns)]]
    for name, part in parts.items():
        label = name if part.get("enough", True) else f"{name} (too few to judge)"
        rows.append([label, str(part["pictures"]), *(_cell(part.get(key)) for key in columns)])
    return rows


def _cell(score: Sequence[float] | None) -> str:
    return "{:.3f} ({:.2f}-{:.2f})".format(*score) if score else "-"


def print_table(rows: Rows) -> None:
    table = Table(*rows[0], box=box.SIMPLE_HEAD)
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


def markdown(rows: Rows) -> str:
    """Names come from the user's tables, so whatever Markdown or HTML would act on is escaped."""
    escapes = str.maketrans({mark: f"\\{mark}" for mark in "\\|<>[]*"} | {"\n": " "})
    lines = [[cell.translate(escapes) for cell in row] for row in rows]
    lines.insert(1, ["---", *["--:"] * (len(rows[0]) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
