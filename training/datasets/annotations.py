"""YOLO and COCO exports, as labelling tools write them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from dermaflow.models.card import MALIGNANT
from dermaflow.models.framing import Region
from dermaflow.training.datasets.diagnoses import any_class
from dermaflow.training.samples import Polygon, Sample

YOLO_NAMES = ("classes.txt", "obj.names")


@dataclass(frozen=True)
class Mark:
    """One annotated lesion, in fractions of the picture's width and height."""

    name: str
    box: Region
    polygons: tuple[Polygon, ...] = ()


def read_yolo(files: Sequence[Path], pictures: Sequence[Path]) -> list[Sample]:
    """Nothing, unless `files` hold a list of class names."""
    names = next(filter(None, map(_yolo_names, files)), None)
    if not names:
        return []
    samples = []
    for picture in pictures:
        head, found, tail = picture.as_posix().rpartition("images/")
        beside = picture.with_suffix(".txt")
        notes = Path(f"{head}labels/{tail}").with_suffix(".txt") if found else beside
        notes = notes if notes.exists() else beside
        samples.append(_sample(picture, list(_yolo_marks(notes, names)) if notes.exists() else []))
    return samples


def read_coco(files: Sequence[Path], pictures: Sequence[Path]) -> list[Sample]:
    """Nothing, unless one of `files` is a COCO file."""
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[picture.name.casefold()].append(picture)
    samples: list[Sample] = []
    for path in (file for file in files if file.suffix.lower() == ".json"):
        try:
            coco = json.loads(path.read_text(encoding="utf-8-sig"))
            if isinstance(coco, dict) and {"images", "annotations", "categories"} <= coco.keys():
                samples += _coco_samples(path, coco, by_name)
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is not a readable COCO file: {problem}") from error
    return samples


def _yolo_names(path: Path) -> dict[int, str]:
    if path.name.lower() in YOLO_NAMES:
        return dict(enumerate(path.read_text(encoding="utf-8-sig").strip().splitlines()))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {}
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not readable YAML: {error}") from error
    names = settings.get("names", []) if isinstance(settings, dict) else []
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}


def _yolo_marks(path: Path, names: dict[int, str]) -> Iterator[Mark]:
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, *values = map(float, line.split())
            points = np.reshape(values, (-1, 2))
            if kind not in names:
                raise ValueError(f"class {kind:g} has no name")
            if len(points) < 2 or not (np.abs(points - 0.5) <= 0.55).all():
                raise ValueError("a box or outline is given in fractions of the picture, 0 to 1")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from error
        if len(points) == 2:
            centre, size = points
            yield Mark(names[int(kind)], _extent([centre - size / 2, centre + size / 2]))
        else:
            yield Mark(names[int(kind)], _extent(points), (_polygon(points),))


def _coco_samples(path: Path, coco: Any, by_name: dict[str, list[Path]]) -> Iterator[Sample]:
    names = {category["id"]: category["name"] for category in coco["categories"]}
    notes = defaultdict(list)
    for note in coco["annotations"]:
        notes[note["image_id"]].append(note)
    for image in coco["images"]:
        given = PureWindowsPath(image["file_name"])
        found = by_name.get(given.name.casefold(), [])
        if len(found) > 1:
            found = [picture for picture in found if picture == path.parent / given.as_posix()]
        if not found:
            raise ValueError(f"no single picture in the data set is {image['file_name']}")
        size = np.array([image["width"], image["height"]], float)
        marks = []
        for note in notes[image["id"]]:
            corner, span = np.reshape(note["bbox"], (2, 2)) / size
            # A run-length mask is a dictionary, and counts as a box alone.
            parts = [part for part in note.get("segmentation") or [] if isinstance(part, list)]
            polygons = tuple(_polygon(np.reshape(part, (-1, 2)) / size) for part in parts)
            marks.append(
                Mark(names[note["category_id"]], _extent([corner, corner + span]), polygons)
            )
        yield _sample(found[0], marks, split_hint=path.stem)


def _sample(picture: Path, marks: list[Mark], split_hint: str = "") -> Sample:
    """A picture with lesions of several classes stands for the gravest of them."""
    labels = [any_class(mark.name) or "" for mark in marks]
    label = next((name for name in MALIGNANT if name in labels), max(labels, default=""))
    kept = [mark for mark, name in zip(marks, labels, strict=True) if name == label]
    return Sample(
        picture,
        label,
        split=next((word for word in ("train", "val", "test") if word in split_hint.lower()), None),
        boxes=tuple(mark.box for mark in kept),
        polygons=tuple(polygon for mark in kept for polygon in mark.polygons),
    )


def _extent(points: Any) -> Region:
    (x0, y0), (x1, y1) = np.min(points, 0).tolist(), np.max(points, 0).tolist()
    return x0, y0, x1, y1


def _polygon(points: Any) -> Polygon:
    return tuple(map(tuple, points.tolist()))
