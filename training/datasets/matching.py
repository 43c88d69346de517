"""Which picture a table's row, or a mask, stands for: by name and, among namesakes, by folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath

import xxhash

from dermaflow.imaging.files import PICTURE_SUFFIXES, suffix_of
from dermaflow.imaging.names import fold
from dermaflow.imaging.pictures import read_bytes

_MASK_SUFFIX = re.compile(r"_(segmentation|mask)$")
_MASK_FOLDER = re.compile(
    r".*(masks?|segmentations?(_lesion_tschandl)?|groundtruth)", re.IGNORECASE
)


def picture_key(name: str) -> str:
    """What a table's cell and a file's name have in common when they mean the same picture."""
    path = PureWindowsPath(fold(name))
    stem = path.stem if path.suffix in PICTURE_SUFFIXES else path.name
    return stem.removesuffix("_downsampled")


def pictures_and_masks(files: Sequence[Path], root: Path) -> tuple[list[Path], list[Path]]:
    pictures: list[Path] = []
    masks: list[Path] = []
    for path in files:
        key = picture_key(path.name)
        if suffix_of(path) not in PICTURE_SUFFIXES or key.endswith("_superpixels"):
            continue
        in_mask_folder = any(map(_MASK_FOLDER.fullmatch, path.relative_to(root).parts[:-1]))
        (masks if in_mask_folder or _MASK_SUFFIX.search(key) else pictures).append(path)
    return pictures, masks


class Catalogue:
    def __init__(self, pictures: Iterable[Path]) -> None:
        self._namesakes: dict[str, list[Path]] = {}
        for path in pictures:
            self._namesakes.setdefault(picture_key(path.name), []).append(path)

    def meant_by(self, cells: Sequence[str]) -> list[list[Path]]:
        """The pictures that each of one table's cells could mean."""
        found = [self._nearest(PureWindowsPath(cell)) for cell in cells]
        # With p1/1.jpg listed and there, a missing p2/1.jpg is not that picture too.
        claimed = {path for depth, paths in found if depth for path in paths}
        return [
            paths
            if depth or not PureWindowsPath(cell).parent.name
            else [path for path in paths if path not in claimed]
            for cell, (depth, paths) in zip(cells, found, strict=True)
        ]

    def masks_of(self, masks: Iterable[Path]) -> dict[Path, Path]:
        """Each picture's mask. It goes to the namesake whose folders are most like its own."""
        offers = defaultdict(list)
        for mask in masks:
            owners = self._namesakes.get(_MASK_SUFFIX.sub("", picture_key(mask.name)), [])
            likeness = {path: _likeness(path, mask) for path in owners}
            if not _are_one(owners):
                owners = [path for path in owners if likeness[path] == max(likeness.values())]
                the_one(owners, f"the mask {mask}")
            for path in owners:
                offers[path].append((likeness[path], mask))
        return {path: max(offered)[1] for path, offered in offers.items()}

    def _nearest(self, given: PurePath) -> tuple[int, list[Path]]:
        paths = self._namesakes.get(picture_key(given.name), [])
        depths = [_shared_folders(given, path) for path in paths]
        most = max(depths, default=0)
        return most, [path for path, depth in zip(paths, depths, strict=True) if depth == most]


def the_one(namesakes: Sequence[Path], asker: str) -> Path:
    if not _are_one(namesakes):
        raise ValueError(f"{asker} could mean {namesakes[0]} or {namesakes[1]}: give its folder")
    if _is_isic(namesakes[0]):
        return min(namesakes, key=lambda path: (path.parent.name != "images", path))
    return namesakes[0]


def digest(path: Path) -> str:
    try:
        return xxhash.xxh3_64_hexdigest(read_bytes(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _are_one(namesakes: Sequence[Path]) -> bool:
    """An ISIC id is one picture, in whatever size. Other namesakes must be copies."""
    return len(namesakes) < 2 or _is_isic(namesakes[0]) or len(set(map(digest, namesakes))) == 1


def _is_isic(path: Path) -> bool:
    return path.name.upper().startswith("ISIC_")


def _shared_folders(one: PurePath, other: PurePath) -> int:
    """Counted from the file outwards."""
    pairs = zip(one.parent.parts[::-1], other.parent.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: fold(pair[0]) == fold(pair[1]), pairs)))


def _likeness(picture: Path, mask: Path) -> int:
    """The words that their folders share, as train_images/mel and train_masks/mel do."""
    ours, theirs = (Counter(re.findall(r"[^\W_]+", fold(str(p.parent)))) for p in (picture, mask))
    return (ours & theirs).total()
