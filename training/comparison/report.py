"""Writes a comparison: the SAVE paper's Table 3, the paired tests, and a plot."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dermaflow.training.report import TITLES, Rows, markdown, print_table

SIGNIFICANT = 0.05
_FURTHER = (
    *("melanoma_auc", "box_map50", "box_map50_95"),
    *(name for name in TITLES if name.startswith("melanoma_pixel")),
)
_METHOD = (
    "Scores are in per cent, over all seeds. The 95% intervals resample lesions or patients, and"
    " leave out how one training differs from another. The test swaps each lesion's answers between"
    " the two variants; Holm's p allows for there being several tests."
)


def show(scores: Mapping[str, Any]) -> None:
    for rows in _tables(scores):
        print_table(rows)
    print(_conclusion(scores))


def write(scores: Mapping[str, Any], out: Path) -> None:
    (out / "scores.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
    _plot(scores).savefig(out / "comparison.png")
    parts = [
        f"# Comparison on {scores['split']}",
        _conclusion(scores),
        "![Balanced accuracy, and its differences](comparison.png)",
        _METHOD,
        *map(markdown, _tables(scores)),
    ]
    (out / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _conclusion(scores: Mapping[str, Any]) -> str:
    said = [_finding(test, scores) for test in scores["tests"] if test["p_holm"] < SIGNIFICANT]
    if scores["tests"] and not said:
        said = ["No model's variants differ in balanced accuracy by more than chance."]
    variants = _variants(scores)
    if idle := [
        f"{model} ({variant})"
        for model, variant, part in variants
        if part["balanced_accuracy"][1] <= 1 / len(part["classes"]) + 1e-4
    ]:
        said.append(
            f"These have not clearly learned, so little follows for them: {', '.join(idle)}."
        )
    shares = dict.fromkeys(f"{part['majority_share']:.1%}" for *_, part in variants)
    return " ".join(
        [*said, f"Always naming the commonest class has an accuracy of {' or '.join(shares)}."]
    )


def _finding(test: Mapping[str, Any], scores: Mapping[str, Any]) -> str:
    """The test holds the trained networks fixed, so the seeds must agree too."""
    model, variant, baseline = test["model"], test["variant"], test["baseline"]
    seeds = [scores["models"][model][name]["seeds"] for name in (variant, baseline)]
    signs = {one > other for one, other in zip(*seeds, strict=True)}
    if len(seeds[0]) > 1 and len(signs) == 1:
        return (
            f"For {model}, {variant} did {'better' if True in signs else 'worse'} than {baseline}."
        )
    return (
        f"The {variant} and {baseline} runs of {model} differ, but it takes more seeds to tell"
        " that from chance in training."
    )


def _variants(scores: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    return [(m, v, part) for m, parts in scores["models"].items() for v, part in parts.items()]


def _tables(scores: Mapping[str, Any]) -> Iterator[Rows]:
    variants, by_class = _variants(scores), ("precision", "recall", "f1")
    rows = [["Model", "Variant", "Class", *(TITLES[name] for name in (*by_class, "accuracy"))]]
    for model, variant, part in variants:
        head, tail = [model, variant], _cell(part["accuracy"])
        for name, of_class in part["classes"].items():
            rows.append([*head, name, *(_cell(of_class.get(key)) for key in by_class), tail])
            head, tail = ["", ""], ""
    yield rows

    further = [key for key in _FURTHER if any(key in part["means"] for *_, part in variants)]
    rows = [["Model", "Variant", "Balanced accuracy", "By seed", *map(TITLES.__getitem__, further)]]
    for model, variant, part in variants:
        seeds = ", ".join(f"{100 * value:.1f}" for value in part["seeds"])
        means = [f"{100 * part['means'][k]:.1f}" if k in part["means"] else "-" for k in further]
        rows.append([model, variant, _cell(part["balanced_accuracy"]), seeds, *means])
    yield rows

    rows = [["Model", "Difference", "In balanced accuracy", "p", "Holm's p"]]
    for test in (*scores["tests"], *scores["pooled"]):
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in test["difference"]))
        ps = [f"{test[key]:.2g}" if key in test else "-" for key in ("p", "p_holm")]
        rows.append([test["model"], _versus(test), gain, *ps])
    if scores["tests"]:
        yield rows


def _cell(score: Sequence[float] | None) -> str:
    return "{:.1f} ({:.0f}-{:.0f})".format(*(100 * x for x in score)) if score else "-"


def _versus(test: Mapping[str, Any]) -> str:
    return f"{test['variant']} less {test['baseline']}"


def _plot(scores: Mapping[str, Any]) -> Figure:
    variants, tests = _variants(scores), [*scores["tests"], *scores["pooled"]]
    figure = Figure(figsize=(10, 1.6 + 0.3 * len(variants)), dpi=120, layout="constrained")
    levels, *gains = figure.subplots(1, 1 + bool(tests), squeeze=False)[0]
    names = list(dict.fromkeys(variant for _, variant, _ in variants))
    for row, (_, variant, part) in enumerate(variants):
        _interval(levels, part["balanced_accuracy"], row, f"C{names.index(variant)}")
        levels.plot([100 * x for x in part["seeds"]], [row] * len(part["seeds"]), "k|", zorder=3)
        levels.plot([100 / len(part["classes"])] * 2, [row - 0.5, row + 0.5], ":", color="grey")
    levels.set_yticks(range(len(variants)), [f"{model}, {name}" for model, name, _ in variants])
    levels.set(xlim=(0, 100), ylim=(len(variants) - 0.5, -0.5), xlabel="Balanced accuracy, %")
    levels.set_title("95% intervals; ticks: seeds; dotted: chance", fontsize=10)
    for axes in gains:
        for row, test in enumerate(tests):
            _interval(axes, test["difference"], row, f"C{names.index(test['variant'])}")
        axes.axvline(0, linestyle=":", color="grey")
        axes.set_yticks(range(len(tests)), [f"{test['model']}, {_versus(test)}" for test in tests])
        axes.set(ylim=(len(tests) - 0.5, -0.5), xlabel="Difference, points")
        axes.set_title("Paired by lesion", fontsize=10)
    return figure


def _interval(axes: Any, score: Sequence[float], row: int, colour: str) -> None:
    value, *ends = (100 * x for x in score)
    axes.plot(ends, [row, row], color=colour)
    axes.plot(value, row, "o", color=colour)
