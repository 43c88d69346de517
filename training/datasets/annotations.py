"""YOLO and COCO exports, as labelling tools write them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dermaflow.imaging.bounded import read_text
from dermaflow.imaging.names import fold, locate
from dermaflow.models.framing import Region
from dermaflow.training.datasets.diagnoses import any_class, gravity
from dermaflow.training.datasets.splits import SHARES, split_within
from dermaflow.training.samples import Mark, Polygon, Sample

YOLO_NAMES = ("classes.txt", "obj.names")
MAX_COCO_BYTES = 500_000_000
MAX_YOLO_BYTES = 1_000_000

_Number = Annotated[float, Field(gt=-1e6, lt=1e6)]


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Category(_Part):
    id: str
    name: str


class _Image(_Part):
    id: str
    file_name: str
    width: float = Field(ge=1, lt=1e6)
    height: float = Field(ge=1, lt=1e6)


class _Note(_Part):
    image_id: str
    category_id: str
    bbox: tuple[_Number, _Number, _Number, _Number]
    segmentation: list[list[_Number]] | dict[str, Any] | None = None
    """A run-length mask is a dictionary, and counts as a box alone."""


class _Yolo(_Part):
    names: dict[int, str] | list[str] = []
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    test: str | list[str] = ""


class _Coco(_Part):
    images: list[_Image]
    annotations: list[_Note]
    categories: list[_Category]


def is_export(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".yaml", ".yml") or path.name.lower() in YOLO_NAMES


def read_yolo(files: Sequence[Path], pictures: Sequence[Path]) -> list[Sample]:
    """Nothing, unless `files` hold a list of class names."""
    projects = {file: project for file in files if (project := _yolo_project(file)).names}
    if not projects:
        return []
    given = next(iter(projects.values())).names
    names = given if isinstance(given, dict) else dict(enumerate(given))
    places: dict[Path, str | None] = {}
    for file, project in projects.items():
        for place, named in _yolo_splits(file, project):
            # A folder that serves as two splits is ours to divide.
            places[place] = named if places.get(place, named) == named else None
    samples = []
    for picture in pictures:
        apart = re.sub(r"(?is)^(.*)images/", r"\1labels/", picture.as_posix())
        texts = [locate(path.with_suffix(".txt")) for path in (Path(apart), picture)]
        notes = next(filter(Path.is_file, texts), None)
        split = next(filter(None, map(places.get, (picture, *picture.parents))), None)
        samples.append(_sample(picture, list(_yolo_marks(notes, names)) if notes else [], split))
    return samples


def read_coco(files: Sequence[Path], pictures: Sequence[Path]) -> list[Sample]:
    """Nothing, unless one of `files` is a COCO file."""
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[fold(picture.name)].append(picture)
    samples: list[Sample] = []
    for path in (file for file in files if file.suffix.lower() == ".json"):
        text = read_text(path, MAX_COCO_BYTES)
        try:
            coco = json.loads(text)
            if isinstance(coco, dict) and _Coco.model_fields.keys() <= coco.keys():
                samples += _coco_samples(path, _Coco.model_validate(coco), by_name)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a readable COCO file: {_cause(error)}") from error
    return samples


def _yolo_project(path: Path) -> _Yolo:
    if path.name.lower() in YOLO_NAMES:
        return _Yolo(names=read_text(path, MAX_YOLO_BYTES).strip().splitlines())
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _Yolo()
    text = read_text(path, MAX_YOLO_BYTES)
    try:
        # Every scalar stays text: a class may be named `no`, and a date need not be valid.
        settings = yaml.load(text, yaml.BaseLoader)
        has_names = isinstance(settings, dict) and "names" in settings
        return _Yolo.model_validate(settings if has_names else {})
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not YAML with a list of `names`: {_cause(error)}") from error


def _yolo_splits(file: Path, project: _Yolo) -> Iterator[tuple[Path, str]]:
    """The folders and pictures that `train`, `val` and `test` name, or that their lists do."""
    for split in SHARES:
        given = getattr(project, split)
        for entry in filter(None, [given] if isinstance(given, str) else given):
            place = _moved_to(file.parent, PureWindowsPath(project.path, entry))
            if place and place.suffix.lower() == ".txt":
                for line in read_text(place, MAX_COCO_BYTES).splitlines():
                    listed = PureWindowsPath(line.strip())
                    if found := _moved_to(place.parent, listed) or _moved_to(file.parent, listed):
                        yield found, split
            elif place:
                yield place, split


def _moved_to(folder: Path, written: PureWindowsPath) -> Path | None:
    """Paths were written for another computer: the longest end of one that exists here."""
    parts = [part for part in written.parts if part not in (written.anchor, "..")][-32:]
    ends = (locate(folder.joinpath(*parts[start:])) for start in range(len(parts)))
    return next(filter(Path.exists, ends), None)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _yolo_marks(path: Path, names: dict[int, str]) -> Iterator[Mark]:
    for number, line in enumerate(read_text(path, MAX_YOLO_BYTES).splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, *values = map(float, line.split())
            if len(values) % 2:
                raise ValueError("after the class come x, y, width and height, or pairs of x and y")
            points = np.reshape(values, (-1, 2))
            if not names.get(int(kind) if kind.is_integer() else -1):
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


def _coco_samples(path: Path, coco: _Coco, by_name: dict[str, list[Path]]) -> Iterator[Sample]:
    names = {category.id: category.name for category in coco.categories}
    notes = defaultdict(list)
    for note in coco.annotations:
        if note.category_id not in names:
            raise ValueError(f"category {note.category_id} has no name")
        notes[note.image_id].append(note)
    for image in coco.images:
        given = PureWindowsPath(image.file_name)
        found = by_name.get(fold(given.name), [])
        if len(found) > 1:
            meant = locate(path.parent / given.as_posix())
            found = [picture for picture in found if picture == meant]
        if not found:
            raise ValueError(f"no single picture in the data set is {image.file_name!r}")
        size = np.array([image.width, image.height])
        marks = []
        for note in notes[image.id]:
            corner, span = np.reshape(note.bbox, (2, 2)) / size
            parts = filter(None, note.segmentation) if isinstance(note.segmentation, list) else []
            polygons = tuple(_polygon(np.reshape(part, (-1, 2)) / size) for part in parts)
            marks.append(Mark(names[note.category_id], _extent([corner, corner + span]), polygons))
        yield _sample(found[0], marks, split_within(path.stem)[0])


def _sample(picture: Path, marks: list[Mark], split: str | None) -> Sample:
    """A picture with lesions of several classes stands for the gravest of them."""
    marks = [Mark(any_class(mark.label) or "", mark.box, mark.polygons) for mark in marks]
    label = min((mark.label for mark in marks), key=gravity, default="")
    kept = [mark for mark in marks if mark.label == label]
    return Sample(
        picture,
        label,
        split=split,
        boxes=tuple(mark.box for mark in kept),
        polygons=tuple(polygon for mark in kept for polygon in mark.polygons),
        others=tuple(mark for mark in marks if mark.label != label),
    )


def _extent(points: Any) -> Region:
    (x0, y0), (x1, y1) = np.min(points, 0).tolist(), np.max(points, 0).tolist()
    return x0, y0, x1, y1


def _polygon(points: Any) -> Polygon:
    return tuple(map(tuple, points.tolist()))
