"""Recorded frames as they were shown. Only pictures are made again here, and never a finding."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from dermaflow.imaging.save import Calibration, Enhancer, modes
from dermaflow.imaging.ultrasound.bmode import RANGE_DB, resized, to_bmode
from dermaflow.protocols import BMode, Scan
from dermaflow.protocols.session import Session

LONGEST_SIDE = 1536
"""Of a B-mode picture whose pixels have to be made square."""


class _Display(BaseModel):
    """What a session's graph may say of B-mode."""

    range_db: FiniteFloat = Field(RANGE_DB, gt=0)
    gain_db: FiniteFloat = 0
    band_pass: bool = True


def bmode_of(session: Session, scan: Scan) -> BMode:
    """With the range and gain of the graph that recorded it."""
    nodes = session.manifest.graph.get("nodes", {}).values()
    node: object = next((node for node in nodes if node["type"] == "ultrasound.bmode"), {})
    settings = _Display.model_validate(node).model_dump(exclude_unset=True)
    pixels, _ = to_bmode(scan.samples, scan.signal, **settings)
    return BMode(origin=scan.origin, pixels=pixels, acquisition=scan.acquisition)


def in_proportion(image: BMode) -> tuple[NDArray[np.uint8], tuple[float, float] | None]:
    """The picture with square pixels, which any viewer shows truly, and their mm down and across.

    Where the scale is unknown, it has a pixel for each sample.
    """
    made = image.acquisition
    if not made.sample_mm or not made.line_mm:
        return image.pixels, None
    samples, lines = image.pixels.shape
    deep_mm, wide_mm = samples * made.sample_mm, lines * made.line_mm
    pixel_mm = max(min(made.sample_mm, made.line_mm), max(deep_mm, wide_mm) / LONGEST_SIDE)
    rows, columns = (max(1, round(mm / pixel_mm)) for mm in (deep_mm, wide_mm))
    return resized(image.pixels, (columns, rows)), (deep_mm / rows, wide_mm / columns)


def enhancer_of(session: Session) -> Enhancer | None:
    """The SAVE rendering that the run used, if this installation has exactly the same."""
    for facts in (each for each in session.facts.values() if "rendering" in each):
        with suppress(ValueError, OSError):
            fitted = facts.get("calibration")
            mode = str(facts["rendering"]).partition("+")[0].rpartition("-")[0]
            if modes.is_file(mode):  # No file is read on a session's word.
                continue
            enhancer = Enhancer(mode, Calibration.model_validate(fitted) if fitted else None)
            if enhancer.rendering == facts["rendering"]:
                return enhancer
    return None
