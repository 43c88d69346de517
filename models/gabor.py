"""The Gabor-CNN as it is served: melanoma or not, and the lesion's outline."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging import gabor, glcm
from dermaflow.imaging.field import Field
from dermaflow.models.card import GaborCard
from dermaflow.models.framing import Picture, resize
from dermaflow.models.outlines import trace
from dermaflow.models.reading import Sighting
from dermaflow.models.single import SingleNetwork, sighting


def grey_at(pixels: Picture, side: int) -> Picture:
    return np.asarray(cv2.cvtColor(resize(pixels, side, side), cv2.COLOR_RGB2GRAY))


def planes_of(grey: Picture, with_gabor: bool) -> Picture:
    """Planes x rows x columns: a magnitude for each orientation, or the equalised picture."""
    equalised = gabor.equalise(grey)
    return gabor.as_bytes(gabor.magnitudes(equalised)) if with_gabor else equalised[None]


def inputs_of(grey: Picture, with_gabor: bool) -> tuple[Picture, NDArray[np.float32]]:
    """What the network reads: the planes, and the GLCM features of the strongest at each place."""
    planes = planes_of(grey, with_gabor)
    texture = glcm.features(planes.max(0)).astype(np.float32)
    return np.ascontiguousarray(planes.transpose(1, 2, 0)), texture


class GaborModel(SingleNetwork):
    """reading = GaborModel(folder).read(pixels)"""

    card: GaborCard

    def look(self, pixels: Picture, enhanced: Picture | None = None) -> list[Sighting]:
        """The whole frame gets one answer, which goes with its largest outline."""
        finder = self.card.finder
        planes, texture = inputs_of(grey_at(pixels, finder.width), finder.gabor)
        feed = {"pictures": planes[None], "texture": texture[None]}
        logits, odds = (output[0] for output in self._network.run(None, feed))
        height, width = pixels.shape[:2]
        return [sighting(next(iter(trace(odds, width, height)), None), logits, Field(pixels))]

    def gabor_picture(self, pixels: Picture) -> Picture:
        """The strongest magnitude at each place, at the network's own size."""
        strongest: Picture = planes_of(grey_at(pixels, self.card.finder.width), True).max(0)
        return strongest
