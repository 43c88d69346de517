import cv2
import numpy as np
import pytest

from dermaflow.imaging.save import srgb
from dermaflow.imaging.save.colorimetry import CHART, D65
from dermaflow.imaging.save.spectra import WAVELENGTHS


@pytest.fixture(scope="session")
def camera():
    """Linear, white-balanced RGB from a camera with bell-shaped sensitivities."""

    def capture(spectra=CHART, lamp=D65):
        curves = np.exp(-0.5 * ((WAVELENGTHS[:, None] - [597, 538, 455]) / [32, 38, 26]) ** 2)
        weights = curves * lamp[:, None]
        return 0.9 * spectra @ (weights / weights.sum(axis=0))

    return capture


@pytest.fixture(scope="session")
def photograph():
    """A 640 x 480 photo of a chart of the given linear colours, and the chart's corners in it."""

    def take(colours, degrees=0, shift=(0, 0), light=1.0, offset=0.0):
        card = np.full((260, 380, 3), 0.012, np.float32)
        for patch, colour in enumerate(colours):
            top, left = 15 + 60 * (patch // 6), 15 + 60 * (patch % 6)
            card[top : top + 50, left : left + 50] = colour
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        tilted = np.array([(-165, -115), (175, -125), (185, 125), (-180, 120)])
        corners = tilted @ [[cos, sin], [-sin, cos]] + np.add((320, 240), shift)
        outline = np.float32([(0, 0), (380, 0), (380, 260), (0, 260)])
        placement = cv2.getPerspectiveTransform(outline, np.float32(corners))
        scene = cv2.warpPerspective(card, placement, (640, 480), borderValue=(0.3, 0.3, 0.3))
        noise = np.random.default_rng(0).normal(0, 1.5, scene.shape)
        levels = srgb.encode(scene * light + offset) + noise
        return levels.round().clip(0, 255).astype(np.uint8), corners

    return take
