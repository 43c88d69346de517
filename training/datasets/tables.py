"""Label tables: our own, ISIC's of every year, HAM10000's, and `isic image download`'s."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dermaflow.imaging.tables import Table, names_any, read_table
from dermaflow.models.framing import Region
from dermaflow.training.datasets.diagnoses import any_class, closer, known_class
from dermaflow.training.datasets.matching import Catalogue, the_one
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
_ISIC_2017 = {"image_id", "melanoma", "seborrheic_keratosis"}
_OPTIONAL = (*_DIAGNOSIS, *_VERDICT, *_BOX, *chain(*_FACTS.values()))
_BLANK = {"", "na", "n/a", "nan", "none", "null", "unknown", "-", "-1", "?"}


class PixelBox(NamedTuple):
    corners: Region
    picture_size: tuple[float, float] | None
    """The width and height of the picture that it was drawn on, if the table says."""


@dataclass
class Listing:
    """All that the tables say."""

    facts: dict[Path, Facts] = field(default_factory=lambda: defaultdict(dict))
    """A "label" of "" is a picture with no diagnosis."""
    boxes: dict[Path, list[PixelBox]] = field(default_factory=lambda: defaultdict(list))
    listed: set[Path] = field(default_factory=set)
    """The pictures of the rows that have a label, with their copies."""
    missing: list[str] = field(default_factory=list)
    """The names in such rows that no picture has."""
    unknown: dict[Path, str] = field(default_factory=dict)
    """Diagnoses in free text that gave no class."""

    @property
    def gives_labels(self) -> bool:
        return bool(self.listed or self.missing)

    def add(self, table: Table, catalogue: Catalogue) -> None:
        column = next(name for name in _PICTURE if name in table)
        meant = catalogue.meant_by(table.texts(column))
        for index, (row, label, paths) in enumerate(
            zip(table.rows, _labels(table), meant, strict=True)
        ):
            if not row[column]:
                raise table.error(index, column, "names no picture")
            said = [(fact, value) for fact in _FACTS if (value := _first(row, _FACTS[fact]))]
            statements = [(path, *each) for path in paths for each in said]
            if label is not None and not paths:
                self.missing.append(row[column])
            elif label is not None:
                self.listed.update(paths)
                one = the_one(paths, f"{table.path}, line {table.lines[index]},")
                statements.append((one, "label", label))
                if not label and any_class(text := _first(row, _DIAGNOSIS)):
                    self.unknown[one] = text
            for path, fact, value in statements:
                before = self.facts[path].get(fact, "")
                if (agreed := _agreed(fact, before, value)) is None:
                    raise table.error(index, column, f"has {fact} {value} here, {before} elsewhere")
                self.facts[path][fact] = agreed
            if box := _box(table, index):
                for path in paths:
                    self.boxes[path].append(box)


def names_pictures(path: Path) -> bool:
    return names_any(path, _PICTURE)


def read_label_table(path: Path) -> Table:
    table = read_table(path, expect=_PICTURE, optional=_OPTIONAL)
    if not any(name in table for name in _PICTURE):
        raise ValueError(
            f"{path} has no column that names the pictures ({', '.join(_PICTURE)});"
            " if it is no label table, move it out of the data set"
        )
    return table


def _box(table: Table, index: int) -> PixelBox | None:
    row = table.rows[index]
    if not (_first(row, _BOX) and all(name in table for name in _BOX)):
        return None
    x0, y0, x1, y1 = (table.cell(index, name) for name in _BOX)
    if x1 <= x0 or y1 <= y0 or max(x1, y1) <= 1:
        raise table.error(index, "box_x1", "is not the far corner of a box, in pixels")
    size = [table.cell(index, name) for name in _SIZE if _first(row, [name])]
    stated = (size[0], size[1]) if len(size) == 2 and min(size) > 0 else None
    return PixelBox((x0, y0, x1, y1), stated)


def _agreed(fact: str, before: str, now: str) -> str | None:
    if fact == "label":
        return closer(before, now)
    if not before or fact in ("collection", "skin_tone") or plain_id(before) == plain_id(now):
        return before or now
    return None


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
    # ISIC 2017 has three classes, and no column for its nevi.
    neither = "NV" if set(table.columns) == _ISIC_2017 else ""
    labels: list[str | None] = []
    for index in range(len(table)):
        ticked = [name for name, values in marks.items() if values[index]]
        if ticked and (len(ticked) > 1 or marks[ticked[0]][index] != 1):
            raise table.error(index, ticked[-1], "breaks the rule of one 1 in a row, the rest 0")
        labels.append(known_class(ticked[0]) if ticked else neither)
    return labels


def _diagnosis(row: dict[str, str]) -> str:
    """Free text holds many rare diagnoses: those fall back to benign or malignant."""
    names = (known_class(row.get(column, "")) for column in _DIAGNOSIS + _VERDICT)
    return next(filter(None, names), "")
