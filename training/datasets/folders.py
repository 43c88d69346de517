"""Works out what a folder holds, and gives its pictures with all that is known of each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from dermaflow.imaging.files import find_files
from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import BENIGN, MALIGNANT
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.annotations import is_export, read_coco, read_yolo
from dermaflow.training.datasets.diagnoses import any_class, closer, known_class
from dermaflow.training.datasets.matching import Catalogue, digest, pictures_and_masks
from dermaflow.training.datasets.tables import (
    Facts,
    Listing,
    PixelBox,
    names_pictures,
    read_label_table,
)
from dermaflow.training.samples import Sample

Tell = Callable[[str], None]

_TABLES = (".csv", ".tsv")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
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
    tables = [file for file in named if any_suffix or file.suffix.lower() in _TABLES]
    catalogue = Catalogue(pictures)
    listing = _read_tables(tables, catalogue, tell)
    if listing.gives_labels:
        samples = _listed(listing, pictures, tell)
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
    unknown = Counter(listing.unknown.get(sample.path) for sample in samples if not sample.label)
    if names := [f"{name} ({count})" for name, count in unknown.most_common(20) if name]:
        tell(f"Not understood (a column `label` takes any name): {', '.join(names)}.")
    if not any(sample.label for sample in samples):
        raise ValueError(
            f"no picture in {root} has a label: give a label table (columns image and label),"
            " a folder for each class, or a YOLO or COCO export"
        )
    if unknown:
        tell(f"Left out {unknown.total()} pictures that have no diagnosis.")
    mask_of = catalogue.masks_of(masks)
    samples = [replace(s, mask_path=mask_of.get(s.path)) for s in samples if s.label]
    samples = [_describe(s, root, listing.facts.get(s.path, {}), resplit) for s in samples]
    samples = [_boxed(s, listing.boxes.get(s.path, [])) for s in samples]
    _refuse_contradictions(samples)

    counts = Counter(sample.label for sample in samples)
    if strangers := sorted(set(counts) - {*MALIGNANT, *BENIGN}):
        listed = ", ".join(f"{name} ({counts[name]})" for name in strangers)
        tell(f"These classes count as neither benign nor malignant: {listed}.")
    if not any(sample.lesion or sample.patient for sample in samples):
        tell("No lesion_id or patient_id: scores are too high if a lesion has several pictures.")
    return splits.group(samples)


def _read_tables(files: Sequence[Path], catalogue: Catalogue, tell: Tell) -> Listing:
    listing = Listing()
    unrelated = [file for file in files if not names_pictures(file)]
    for file in sorted(files, key=unrelated.__contains__):
        if file in unrelated and listing.gives_labels:
            tell(f"Passed over {file.name}, which has no column that names pictures.")
        else:
            listing.add(read_label_table(file), catalogue)
    return listing


def _listed(listing: Listing, pictures: Sequence[Path], tell: Tell) -> list[Sample]:
    """The pictures that the tables label. Their word counts for more than a folder's name."""
    if missing := list(dict.fromkeys(listing.missing)):
        if not listing.listed:
            raise ValueError(f"none of the table's pictures was found; the first is {missing[0]}")
        tell(f"Left out {len(missing)} rows whose picture was not found, such as {missing[0]}.")
    if unlisted := len(set(pictures) - listing.listed):
        tell(f"Left out {unlisted} pictures that no table lists.")
    return [Sample(path, said["label"]) for path, said in listing.facts.items() if "label" in said]


def _folder_class(path: Path, root: Path) -> str:
    """The innermost folder that names a diagnosis we know; or else the outermost with any name."""
    names = [
        splits.split_within(name)
        for name in path.relative_to(root).parts[:-1]
        if not splits.split_name(name) and name.casefold() not in _PLAIN_FOLDERS
    ]
    known = next(filter(None, (known_class(name) for _, name in names[::-1])), None)
    return known or any_class(next((name for split, name in names if not split), "")) or ""


def _describe(sample: Sample, root: Path, said: Facts, resplit: bool) -> Sample:
    if "split" in said and not resplit and not splits.split_name(said["split"]):
        raise ValueError(f"{sample.path.name} has split {said['split']!r}: use train, val or test")
    folders = sample.path.relative_to(root).parts[:-1]
    hints = [
        *map(splits.split_name, (said.get("split", ""), sample.split or "", *folders)),
        *(splits.split_within(name)[0] for name in folders[::-1]),
    ]
    return replace(
        sample,
        lesion=said.get("lesion"),
        patient=said.get("patient"),
        collection=said.get("collection"),
        skin_tone=said.get("skin_tone"),
        split=None if resplit else next(filter(None, hints), None),
        digest=digest(sample.path),
    )


def _refuse_contradictions(samples: Sequence[Sample]) -> None:
    exactest: dict[str, Sample] = {}
    for sample in samples:
        other = exactest.setdefault(sample.digest, sample)
        if not (label := closer(other.label, sample.label)):
            raise ValueError(
                f"{sample.path} is {sample.label}, but the same picture is {other.label} as"
                f" {other.path}: remove the one that is wrong"
            )
        if label != other.label:
            exactest[sample.digest] = sample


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
