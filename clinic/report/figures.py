"""The pictures on a lesion's page."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dermaflow.clinic.cases import Case
from dermaflow.clinic.drawing.dermoscopy import draw as draw_detection
from dermaflow.clinic.drawing.ultrasound import draw as draw_sonogram
from dermaflow.clinic.records import Evidence
from dermaflow.clinic.report import wording
from dermaflow.clinic.views import bmode_of
from dermaflow.imaging.drawing import AMBER, SLATE, label
from dermaflow.imaging.save import Enhancer
from dermaflow.protocols import Detection, Frame, Scan, Sonogram
from dermaflow.protocols.exams import Site

FULL, HALF, THUMBNAIL = 1024, 640, 400
"""Longest sides, in pixels."""
Rgb = NDArray[np.uint8]


@dataclass(frozen=True)
class Figure:
    jpeg: bytes
    title: str
    caption: str
    wide: bool


def figures_of(
    case: Case, site: Site, enhancer: Enhancer | None
) -> tuple[list[Figure], list[Figure]]:
    """Views of the leading picture and the thickest scan, and thumbnails of the other captures."""
    verdict = case.record.verdict_on(site.number)
    captures = {capture.number: evidence for capture, evidence in case.evidence(site)}
    pictures = [n for n, evidence in captures.items() if isinstance(evidence.taken, Frame)]
    scans = [n for n in captures if n not in pictures]
    lead = verdict.lead if verdict and verdict.lead in pictures else max(pictures, default=None)
    thickest = max(scans, key=lambda n: _thickness_mm(captures[n]), default=None)
    views: list[Figure] = []
    thumbnails = []
    for number, evidence in captures.items():
        marked, name, outcome = _marked(case, evidence), f"Capture {number}", _outcome(evidence)
        if number == lead:
            first = _figure(marked, FULL, evidence, "White light", f"{name}. {outcome}")
            views[:0] = [first, *_derived(evidence, marked.shape[1], enhancer)]
        elif number == thickest:
            views.append(_figure(marked, FULL, evidence, "Ultrasound", f"{name}. {outcome}"))
        else:
            thumbnails.append(_figure(marked, THUMBNAIL, evidence, name, outcome))
    return views, thumbnails


def _marked(case: Case, evidence: Evidence) -> Rgb:
    """The capture, with its outlines and calipers if it was given any."""
    taken, found = evidence.taken, evidence.finding
    if isinstance(taken, Scan):
        image = bmode_of(case.session, taken)
        if not isinstance(found, Sonogram):
            found = Sonogram(origin=taken.origin, status="error", shape=image.pixels.shape)
        return draw_sonogram(image, found)
    if isinstance(found, Detection):
        return draw_detection(taken, found.model_copy(update={"heat_map": None}))
    return taken.pixels


def _derived(evidence: Evidence, panel_width: int, enhancer: Enhancer | None) -> Iterator[Figure]:
    taken, found = evidence.taken, evidence.finding
    if isinstance(taken, Frame) and enhancer:
        caption = "Estimated" if enhancer.calibrated else "Estimated, uncalibrated"
        yield _figure(enhancer.enhance(taken.pixels), HALF, evidence, "SAVE", caption)
    if isinstance(taken, Frame) and isinstance(found, Detection) and found.heat_map is not None:
        last_panel = draw_detection(taken, found)[:, -panel_width:]
        yield _figure(last_panel, HALF, evidence, "Heat map", "Bright weighed most")


def _outcome(evidence: Evidence) -> str:
    found = evidence.finding
    if isinstance(found, Sonogram) and found.lesions and not found.probabilities:
        return wording.thickness(found.lesions[0].thickness_mm, found.lesions[0].floor_seen)
    return wording.capture_says(found)


def _thickness_mm(evidence: Evidence) -> float:
    lesions = evidence.finding.lesions if isinstance(evidence.finding, Sonogram) else ()
    return max((lesion.thickness_mm for lesion in lesions), default=0)


def _figure(rgb: Rgb, side: int, evidence: Evidence, title: str, caption: str) -> Figure:
    picture = Image.fromarray(rgb)
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    if evidence.taken.origin.simulated:  # In the picture, so that a copy of it is labelled too.
        label(picture, "SIMULATED", (picture.width - 10, 10), 20, "right", SLATE, AMBER)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=90, subsampling=0)
    return Figure(jpeg.getvalue(), title, caption, wide=side == FULL)
