"""One labelled picture, whatever kind of data set it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import xxhash

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import OTHER
from dermaflow.models.framing import Picture, Region, extent, resize

Polygon = tuple[tuple[float, float], ...]

WORKING_SIDE = 640
"""Training keeps pictures in memory at no more than this many pixels a side."""


class Mark(NamedTuple):
    """One annotated lesion, in fractions of the picture's width and height."""

    label: str
    box: Region
    polygons: tuple[Polygon, ...] = ()


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    lesion: str | None = None
    patient: str | None = None
    split: str | None = None
    collection: str | None = None
    skin_tone: str | None = None
    mask_path: Path | None = None
    polygons: tuple[Polygon, ...] = ()
    """Outlines, in fractions of the picture's width and height."""
    boxes: tuple[Region, ...] = ()
    """In fractions of the picture's width and height."""
    others: tuple[Mark, ...] = ()
    """Annotated lesions of other classes than the picture's own."""
    digest: str = ""
    """Of the file's content."""
    group: str = ""
    """Shared by all pictures that a lesion, a patient or identical bytes tie together."""

    @property
    def outlined(self) -> bool:
        return bool(self.mask_path or self.polygons)

    @property
    def isic(self) -> str | None:
        """A hash of its ISIC id, which is the same at any size and in any download."""
        found = re.search(r"ISIC_\d{7}", self.path.name.upper())
        return xxhash.xxh3_64_hexdigest(found[0].encode()) if found else None

    def marks(self, mask: Picture | None) -> list[Mark]:
        """Every lesion's class and box. Where no box is given, it is that of the sample's mask."""
        boxes = self.boxes
        if not boxes and mask is not None and mask.any():
            (x0, y0, x1, y1), (height, width) = extent(mask), mask.shape
            boxes = ((x0 / width, y0 / height, x1 / width, y1 / height),)
        return [*(Mark(self.label, box) for box in boxes), *self.others]

    def mask(self, width: int, height: int) -> Picture | None:
        """255 inside the lesion and 0 outside, or None where nobody outlined it."""
        if self.mask_path:
            drawn = load_picture(self.mask_path)[..., 0]
            inside = (drawn > drawn.max() // 2).astype(np.uint8) * 255
            return resize(inside, width, height)
        if not self.polygons:
            return None
        corners = [np.rint(np.multiply(p, (width, height))).astype(np.int32) for p in self.polygons]
        mask = np.zeros((height, width), np.uint8)
        cv2.fillPoly(mask, corners, (255,))
        return mask


def melanoma_or_not(samples: Iterable[Sample]) -> list[Sample]:
    """The samples in the Gabor-CNN's two classes. One labelled only as malignant is in neither."""
    return [
        sample if sample.label == "MEL" else replace(sample, label=OTHER)
        for sample in samples
        if sample.label != "MALIGNANT"
    ]


@lru_cache(maxsize=4096)
def working_copy(sample: Sample) -> tuple[Picture, Picture | None]:
    """The sample's picture and mask, small enough to keep."""
    picture = load_picture(sample.path)
    scale = min(1, WORKING_SIDE / max(picture.shape))
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    return resize(picture, width, height), sample.mask(width, height)
