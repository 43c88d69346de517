"""Works out what a folder holds, and gives its pictures with all that is known of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files, suffix_of
from dermaflow.imaging.pictures import load_picture, read_bytes
from dermaflow.models.card import BENIGN, MALIGNANT
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.annotations import is_export, read_coco, read_yolo
from dermaflow.training.datasets.diagnoses import any_class, known_class
from dermaflow.training.datasets.tables import (
    Facts,
    PixelBox,
    picture_key,
    read_boxes,
    read_facts,
    read_label_table,
)
from dermaflow.training.samples import Sample

Tell = Callable[[str], None]

_TABLES = (".csv", ".tsv")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_MASK_SUFFIX = re.compile(r"_(segmentation|mask)$")
_MASK_FOLDER = re.compile(
    r".*(masks?|segmentations?(_lesion_tschandl)?|groundtruth)", re.IGNORECASE
)
_PLAIN_FOLDERS = {"images", "image", "img", "pictures", "photos", "data"}


def read_dataset(data: Path, tell: Tell, *, resplit: bool = False) -> list[Sample]:
    """The labelled pictures under `data`, grouped, in the splits that the data set gives, if any.

    `data` is a folder, or a label table, YOLO YAML or COCO file at the top of one.
    """
    root = data if data.is_dir() else data.parent
    named = find_files([data])
    files = named if data.is_dir() else find_files([root])
    pictures, masks = pictures_and_masks(files, root)
    if not pictures:
        raise ValueError(f"{root} holds no pictures")

    # A table that is named outright may have any suffix.
    any_suffix = not (data.is_dir() or is_export(data))
    tables = [read_label_table(f) for f in named if any_suffix or f.suffix.lower() in _TABLES]
    facts = read_facts(tables)
    if any("label" in said for said in facts.values()):
        samples = _listed(facts, pictures, tell)
    else:
        samples = read_coco(named, pictures) or read_yolo(named, pictures)
        unread = [file for file in named if file.suffix.lower() in _TABLES + _SPREADSHEETS]
        if not (samples or data.is_dir()):
            raise ValueError(
                f"{data} gives no labels: it is no label table, YOLO YAML or COCO file"
            )
        if unread and not samples:
            tell(
                f"{unread[0].name} is no CSV with a column label, dx or diagnosis,"
                " so the classes are the folders' names."
            )
        samples = samples or [Sample(path, _folder_class(path, root)) for path in pictures]
    if not any(sample.label for sample in samples):
        raise ValueError(
            f"no picture in {root} has a label: give a label table (columns image and label),"
            " a folder for each class, or a YOLO or COCO export"
        )
    if unlabelled := sum(not sample.label for sample in samples):
        tell(f"Left out {unlabelled} pictures that have no diagnosis.")
    samples = [_describe(s, root, facts, masks, resplit) for s in samples if s.label]
    boxes = read_boxes(tables)
    samples = [_boxed(s, boxes.get(picture_key(s.path.name), [])) for s in samples]

    counts = Counter(sample.label for sample in samples)
    if strangers := sorted(set(counts) - {*MALIGNANT, *BENIGN}):
        listed = ", ".join(f"{name} ({counts[name]})" for name in strangers)
        tell(f"These classes count as neither benign nor malignant: {listed}.")
    if not any(sample.lesion or sample.patient for sample in samples):
        tell("No lesion_id or patient_id: scores are too high if a lesion has several pictures.")
    return splits.group(samples)


def pictures_and_masks(files: Sequence[Path], root: Path) -> tuple[list[Path], dict[str, Path]]:
    pictures, masks = [], {}
    for path in files:
        key = picture_key(path.name)
        if suffix_of(path) not in PICTURE_SUFFIXES or key.endswith("_superpixels"):
            continue
        in_mask_folder = any(map(_MASK_FOLDER.fullmatch, path.relative_to(root).parts[:-1]))
        if in_mask_folder or _MASK_SUFFIX.search(key):
            masks[_MASK_SUFFIX.sub("", key)] = path
        else:
            pictures.append(path)
    return pictures, masks


def _listed(facts: dict[str, Facts], pictures: Sequence[Path], tell: Tell) -> list[Sample]:
    """The pictures that the tables label. Their word counts for more than a folder's name."""
    by_key = defaultdict(list)
    for path in pictures:
        by_key[picture_key(path.name)].append(path)
    labelled = [key for key, said in facts.items() if "label" in said]
    if missing := [key for key in labelled if key not in by_key]:
        if len(missing) == len(labelled):
            raise ValueError(f"none of the table's pictures was found; the first is {missing[0]}")
        tell(f"Left out {len(missing)} rows whose picture was not found, such as {missing[0]}.")
    if unlisted := len(by_key.keys() - set(labelled)):
        tell(f"Left out {unlisted} pictures that no table lists.")
    return [Sample(_one(by_key[key]), facts[key]["label"]) for key in labelled if key in by_key]


def _one(namesakes: Sequence[Path]) -> Path:
    """An ISIC id is one picture, in whatever size. Other namesakes must be copies."""
    if len(namesakes) == 1 or namesakes[0].name.upper().startswith("ISIC_"):
        return min(namesakes, key=lambda path: (path.parent.name != "images", path))
    if len(set(map(_digest, namesakes))) > 1:
        raise ValueError(f"a table's row could mean {namesakes[0]} or {namesakes[1]}: rename one")
    return namesakes[0]


def _folder_class(path: Path, root: Path) -> str:
    """The innermost folder that names a diagnosis we know; or else the outermost with any name."""
    names = [
        name
        for name in path.relative_to(root).parts[:-1]
        if not splits.split_name(name) and name.casefold() not in _PLAIN_FOLDERS
    ]
    known = next(filter(None, map(known_class, names[::-1])), None)
    return known or (any_class(names[0]) if names else None) or ""


def _describe(
    sample: Sample, root: Path, facts: dict[str, Facts], masks: dict[str, Path], resplit: bool
) -> Sample:
    key = picture_key(sample.path.name)
    said = facts.get(key, {})
    if "split" in said and not resplit and not splits.split_name(said["split"]):
        raise ValueError(f"{sample.path.name} has split {said['split']!r}: use train, val or test")
    hints = said.get("split", ""), *sample.path.relative_to(root).parts[:-1], sample.split or ""
    return replace(
        sample,
        lesion=said.get("lesion"),
        patient=said.get("patient"),
        collection=said.get("collection"),
        skin_tone=said.get("skin_tone"),
        split=None if resplit else next(filter(None, map(splits.split_name, hints)), None),
        mask_path=masks.get(key),
        digest=_digest(sample.path),
    )


def _boxed(sample: Sample, boxes: Sequence[PixelBox]) -> Sample:
    """A mask says more than a table's box, and so stands alone."""
    if sample.outlined or sample.boxes or not boxes:
        return sample
    width, height = boxes[0].picture_size or load_picture(sample.path).shape[1::-1]
    corners = (box.corners for box in boxes)
    shares = [(x0 / width, y0 / height, x1 / width, y1 / height) for x0, y0, x1, y1 in corners]
    if not all(-0.05 <= share <= 1.05 for box in shares for share in box):
        raise ValueError(
            f"the box of {sample.path.name} lies outside its {width:g} x {height:g} pixels:"
            " give the size that it was drawn at in the columns width and height"
        )
    return replace(sample, boxes=tuple(shares))


def _digest(path: Path) -> str:
    try:
        return xxhash.xxh3_64_hexdigest(read_bytes(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
