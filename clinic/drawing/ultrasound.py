"""A scan with its finding drawn on it, for the picture sink and the console."""

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound import ColourMap
from dermaflow.imaging.ultrasound.drawing import Canvas
from dermaflow.protocols.ultrasound import BMode, MeasuredLesion, Sonogram


def draw(image: BMode, finding: Sonogram, colour_map: ColourMap = "grey") -> NDArray[np.uint8]:
    """RGB, at most 1024 pixels each way."""
    made = image.acquisition
    canvas = Canvas(image.pixels, made.sample_mm, made.line_mm, colour_map)
    if finding.blocks is not None and finding.block:
        canvas.blocks(finding.blocks, finding.block)
    if finding.surface is not None:
        canvas.curve(finding.surface)
    if finding.outlines is not None:
        canvas.outline(finding.outlines)
    for lesion in finding.lesions:
        canvas.caliper(*lesion.caliper, _size(lesion), closed=lesion.floor_seen)
    return canvas.rgb


def _size(lesion: MeasuredLesion) -> str:
    text = f"{'' if lesion.floor_seen else 'at least '}{lesion.thickness_mm:.2f} mm thick"
    if lesion.width_mm is None:
        return text
    return f"{text}, {'' if lesion.sides_seen else 'at least '}{lesion.width_mm:.1f} mm wide"
