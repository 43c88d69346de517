"""The verdict on a frame, in words that tell the operator what to do."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Verdict:
    problem: str | None
    sharpness: float
    glare: float


class Gate:
    def judge(self, rgb: NDArray[np.uint8]) -> Verdict:
        small = cv2.resize(rgb, (256, 192))
        sharpness = float(cv2.Laplacian(small[..., 1], cv2.CV_32F).std())
        glare = float((small.min(axis=2) > 250).mean())
        problem = None
        if np.percentile(small, 95) < 30:
            problem = "Too dark: switch the lamp on, or raise the exposure."
        elif glare > 0.5:
            problem = "Glare: lower the exposure, use gel or switch to polarised light."
        elif sharpness < 1:
            problem = "Blurred: rest the dermatoscope on the skin, hold still and refocus."
        return Verdict(problem, sharpness, glare)
