"""`replay --expect`: what has changed between two sets of results."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MOST_SHOWN = 20
KEY = ("source", "restarts", "seq", "modality", "capture")
IGNORED = {"latency_ms", "time", "model", "reason", "outline", "caliper"}
"""Timing, wording, and detail that the boxes and measurements stand for."""
SPANS_FRAMES = {"sweep_thickness_mm", "sweep_floor_seen"}

Results = dict[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Tolerance:
    value: float
    pixels: int


def read_results(path: Path) -> Results:
    """Each frame's line and, from the file beside them, each lesion's last verdict."""
    path = path / "results.jsonl" if path.is_dir() else path
    results = {tuple(line.get(name) for name in KEY): line for line in _lines(path)}
    if (verdicts := path.with_name("verdicts.jsonl")).exists():
        for line in _lines(verdicts):
            results[f"exam {line['exam']} lesion", None, line["lesion"]] = line
    return results


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    for number, text in enumerate(path.read_bytes().splitlines(), 1):
        with suppress(ValueError):
            if not text.strip():
                continue
            if isinstance(line := json.loads(text), dict) and line.keys() >= {"source", "seq"}:
                yield line
                continue
        raise ValueError(f"{path}:{number}: this is no line of results")


def compare(expected: Results, found: Results, tolerance: Tolerance) -> tuple[bool, str]:
    """Whether they agree, and a report."""
    # A live run skips frames, so it has fewer lines, and its sweeps saw fewer scans.
    was_live = any(line.get("latency_ms") is not None for line in expected.values())
    ignored = IGNORED | SPANS_FRAMES if was_live else IGNORED
    changes = {key: [("frame", "there", "missing")] for key in expected if key not in found}
    for key, line in found.items():
        if key in expected:
            changes[key] = list(_differences("", expected[key], line, tolerance, ignored))
        elif not was_live or not expected:
            changes[key] = [("frame", "missing", "there")]
    changed = {key: each for key, each in changes.items() if each}
    if not changed:
        return True, f"All {len(expected)} results are as expected."
    # A referral that has come or gone matters most, so it is never among those not shown.
    ranked = sorted(changed, key=lambda key: all(name != "refer" for name, *_ in changed[key]))
    report = [
        f"{key[0]} #{key[2]}: "
        + "; ".join(f"{name} {_short(old)} -> {_short(new)}" for name, old, new in changed[key][:4])
        for key in ranked[:MOST_SHOWN]
    ]
    fields = Counter(
        field for each in changed.values() for field in {name.split(".")[0] for name, *_ in each}
    )
    tally = ", ".join(f"{field} in {count}" for field, count in sorted(fields.items()))
    return False, "\n".join(
        [*report, f"{len(changed)} of {len(changes)} results changed: {tally}."]
    )


def _differences(
    name: str, old: Any, new: Any, tolerance: Tolerance, ignored: set[str]
) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        # Only the fields that were there before: a later version may have more.
        for key in sorted(
            old.keys() - ignored, key=lambda key: (key not in ("refer", "status"), key)
        ):
            inner = f"{name}.{key}".lstrip(".")
            yield from _differences(inner, old[key], new.get(key), tolerance, ignored)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        if name.endswith("box"):
            if any(abs(a - b) > tolerance.pixels for a, b in zip(old, new, strict=True)):
                yield name, old, new
            return
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{name}.{number}", pair[0], pair[1], tolerance, ignored)
    elif isinstance(old, float) and isinstance(new, float):
        if abs(old - new) > tolerance.value:
            yield name, old, new
    elif old != new:
        yield name, old, new


def _short(value: Any) -> str:
    text = json.dumps(value).strip('"')
    return text if len(text) <= 40 else f"{text[:37]}..."
