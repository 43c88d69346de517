"""Label tables: our own, ISIC's of every year, HAM10000's, and `isic image download`'s."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from dermaflow.imaging.files import PICTURE_SUFFIXES
from dermaflow.imaging.names import fold
from dermaflow.imaging.tables import Table, read_table
from dermaflow.models.framing import Region
from dermaflow.training.datasets.diagnoses import any_class, known_class
from dermaflow.training.datasets.splits import plain_id

Facts = dict[str, str]

_PICTURE = ("image", "image_id", "image_name", "isic_id", "filename", "file_name", "file")
_LABEL = ("label", "class", "dx")
_DIAGNOSIS = ("diagnosis", "diagnosis_3", "diagnosis_2")
_VERDICT = ("benign_malignant", "diagnosis_1")
_FACTS = {
    "lesion": ("lesion_id", "lesion"),
    "patient": ("patient_id", "patient"),
    "split": ("split",),
    "collection": ("collection", "dataset", "attribution"),
    "skin_tone": ("skin_tone", "skin_tone_class", "fitzpatrick_skin_type"),
}
_BOX, _SIZE = ("box_x0", "box_y0", "box_x1", "box_y1"), ("width", "height")
_BLANK = {"", "na", "n/a", "nan", "none", "null", "unknown", "-", "-1", "?"}


class PixelBox(NamedTuple):
    corners: Region
    picture_size: tuple[float, float] | None
    """The width and height of the picture that it was drawn on, if the table says."""


def picture_key(name: str) -> str:
    """What a table's cell and a file's name have in common when they mean the same picture."""
    path = PureWindowsPath(fold(name))
    stem = path.stem if path.suffix in PICTURE_SUFFIXES else path.name
    return stem.removesuffix("_downsampled")


def read_label_table(path: Path) -> Table:
    table = read_table(path, expect=_PICTURE)
    if not any(name in table for name in _PICTURE):
        raise ValueError(
            f"{path} has no column that names the pictures ({', '.join(_PICTURE)});"
            " if it is no label table, move it out of the data set"
        )
    return table


def read_facts(tables: Iterable[Table]) -> dict[str, Facts]:
    """All that the tables say of each picture. A "label" of "" is a picture with no diagnosis."""
    facts: dict[str, Facts] = defaultdict(dict)
    for table in tables:
        column = _picture_column(table)
        for index, (row, label) in enumerate(zip(table.rows, _labels(table), strict=True)):
            if not row[column]:
                raise table.error(index, column, "names no picture")
            said = {fact: value for fact in _FACTS if (value := _first(row, _FACTS[fact]))}
            if label is not None:
                said["label"] = label
            known = facts[picture_key(row[column])]
            for fact, value in said.items():
                before = known.get(fact, "")
                if _conflict(fact, before, value):
                    raise table.error(index, column, f"has {fact} {value} here, {before} elsewhere")
                if not before or (value and before in ("BENIGN", "MALIGNANT")):
                    known[fact] = value
    return dict(facts)


def read_boxes(tables: Iterable[Table]) -> dict[str, list[PixelBox]]:
    """Each picture's boxes, one a row."""
    boxes = defaultdict(list)
    for table in (table for table in tables if all(name in table for name in _BOX)):
        for index, row in enumerate(table.rows):
            if _first(row, _BOX):
                x0, y0, x1, y1 = (table.cell(index, name) for name in _BOX)
                if x1 <= x0 or y1 <= y0 or max(x1, y1) <= 1:
                    raise table.error(index, "box_x1", "is not the far corner of a box, in pixels")
                size = [table.cell(index, name) for name in _SIZE if _first(row, [name])]
                stated = (size[0], size[1]) if len(size) == 2 and min(size) > 0 else None
                boxes[picture_key(row[_picture_column(table)])].append(
                    PixelBox((x0, y0, x1, y1), stated)
                )
    return dict(boxes)


def _picture_column(table: Table) -> str:
    return next(name for name in _PICTURE if name in table)


def _conflict(fact: str, before: str, now: str) -> bool:
    if fact in ("collection", "skin_tone") or {before, now} & {"", "BENIGN", "MALIGNANT"}:
        return False
    return plain_id(before) != plain_id(now)


def _first(row: dict[str, str], columns: Iterable[str]) -> str:
    return next((row[name] for name in columns if row.get(name, "").casefold() not in _BLANK), "")


def _labels(table: Table) -> list[str | None]:
    """Each row's class: "" where it has none, and None throughout a table that gives no labels."""
    if column := next((name for name in _LABEL if name in table), None):
        for index, text in enumerate(table.texts(column)):
            if re.fullmatch(r"-?\d+([.,]\d+)?", text):
                raise table.error(index, column, "is a number: write the diagnosis, such as MEL")
        return [any_class(text) or "" for text in table.texts(column)]
    if sum(bool(known_class(name)) for name in table.columns) > 1:
        return _one_hot(table)
    if any(name in table for name in _DIAGNOSIS + _VERDICT):
        return [_diagnosis(row) for row in table.rows]
    return [None] * len(table)


def _one_hot(table: Table) -> list[str | None]:
    marks = {name: table.numbers(name, empty=0) for name in table.columns if known_class(name)}
    labels: list[str | None] = []
    for index in range(len(table)):
        ticked = [name for name, values in marks.items() if values[index]]
        if ticked and (len(ticked) > 1 or marks[ticked[0]][index] != 1):
            raise table.error(index, ticked[-1], "breaks the rule of one 1 in a row, the rest 0")
        labels.append(known_class(ticked[0]) if ticked else "")
    return labels


def _diagnosis(row: dict[str, str]) -> str:
    """Free text holds many rare diagnoses: those fall back to benign or malignant."""
    names = (known_class(row.get(column, "")) for column in _DIAGNOSIS + _VERDICT)
    return next(filter(None, names), "")
