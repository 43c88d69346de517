"""The verdict on a frame, in words that tell the operator what to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.imaging.quality.measures import Measures, Rgb, detail, measure, thumbnail

NETWORK = Path(__file__).with_name("gate.onnx")

TOO_SMALL = "The picture is too small to judge: use the camera's full resolution."
DARK = "Too dark: uncover the lens, switch the lamp on or raise the exposure."
COVERED = "The lens is partly covered: clear it, and centre the lesion."
BLANK = "Nothing to see: the lens is covered or far out of focus. Rest it on the skin."
NOT_SKIN = "This is not skin through a dermatoscope: place the lens flat on the lesion."
NO_COLOUR = "The picture has no colour: give a white-light colour picture of skin."
GLARE = "Glare hides the skin: use gel or polarised light, or lower the exposure."
OVEREXPOSED = "Glare from overexposure: dim the lamp or lower the exposure."
BLURRED = "Blurred: rest the lens on the skin, hold still and refocus."

# docs/quality.md sets each limit beside the range of real pictures.
_LEAST_SIDE = 64
_LEAST_BRIGHTNESS = 55
_LEAST_COLOUR = 0.015
_LEAST_CONTRAST = 0.007
_MOST_COVERED = 0.3
_MOST_GLARE = 0.04
_MOST_OVEREXPOSED = 0.35


@dataclass(frozen=True)
class Verdict:
    problem: str | None
    """None for a frame that is fit to be scored."""
    sharpness: float
    """From 0 to 1. Under 0.5 is blurred."""
    glare: float
    """The share of the frame's middle that is burnt out to white."""


class Gate:
    """Fixed rules judge the light. A small network judges focus, and whether this is skin."""

    def __init__(self, network: Any) -> None:
        """`network` is an ONNX Runtime session on `NETWORK`."""
        self._network = network

    def judge(self, rgb: Rgb) -> Verdict:
        if min(rgb.shape[:2]) < _LEAST_SIDE:
            return Verdict(TOO_SMALL, sharpness=0, glare=0)
        measures = measure(rgb)
        not_skin, blurred = self.scores(measures.view)
        return Verdict(
            _first_problem(measures, not_skin=not_skin > 0, blurred=blurred > 0),
            sharpness=round(float(1 - np.tanh(blurred / 4)) / 2, 3),
            glare=round(measures.glare, 3),
        )

    def scores(self, view: Rgb) -> tuple[float, float]:
        """How unlike skin the view is, and how blurred. Above zero, it is rejected."""
        inputs = {"thumbnail": thumbnail(view)[None], "detail": detail(view)[None]}
        not_skin, blurred = self._network.run(None, inputs)[0].tolist()
        return not_skin, blurred


def _first_problem(measures: Measures, *, not_skin: bool, blurred: bool) -> str | None:
    """One fault often brings on those below it, so the order decides what the operator is told."""
    # Colour and contrast are taken relative to brightness, or dark skin would seem to lack both.
    brightness = measures.brightness
    faults = (
        (DARK, brightness < _LEAST_BRIGHTNESS),
        (COVERED, measures.covered > _MOST_COVERED and not not_skin),
        (OVEREXPOSED, measures.glare > 0.9),
        (BLANK, measures.contrast < _LEAST_CONTRAST * brightness and (blurred or not_skin)),
        (NOT_SKIN, not_skin),
        (OVEREXPOSED, measures.overexposed > _MOST_OVEREXPOSED),
        (GLARE, measures.glare > _MOST_GLARE),
        (NO_COLOUR, measures.colour < _LEAST_COLOUR * brightness),
        (BLURRED, blurred),
    )
    return next((problem for problem, present in faults if present), None)
