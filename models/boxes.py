"""A single-shot detector as it is served: SSD, SSDLite or a YOLO.

Frames are scaled as the detectors' own libraries scale them, so the boxes are theirs too.
"""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.field import Field
from dermaflow.models.card import BENIGN, CANCERS, BoxNetwork, DetectorCard
from dermaflow.models.framing import Picture, network_input
from dermaflow.models.outlines import MOST_LESIONS, Outline
from dermaflow.models.reading import Sighting
from dermaflow.models.single import SingleNetwork, sighting

PADDING = 114
Floats = NDArray[np.float32]


def scaled(picture: Picture, network: BoxNetwork) -> Picture:
    """The picture at the network's scale, before any padding."""
    size = network.width, network.height
    if network.fit != "stretch":
        height, width = picture.shape[:2]
        ratio = min(network.width / width, network.height / height)
        size = max(1, round(width * ratio)), max(1, round(height * ratio))
    return cast(Picture, cv2.resize(picture, size))


def canvas_for(width: int, height: int, network: BoxNetwork) -> tuple[int, int]:
    """The size to which a scaled picture is padded."""
    if network.fit != "pad-to-stride":
        return network.width, network.height
    return width + -width % network.stride, height + -height % network.stride


def padded(picture: Picture, width: int, height: int) -> tuple[Picture, int, int]:
    """The picture in the middle of a grey canvas, and where its left and top edges lie."""
    left, top = (width - picture.shape[1]) // 2, (height - picture.shape[0]) // 2
    canvas = np.full((height, width, 3), PADDING, np.uint8)
    canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return canvas, left, top


class BoxModel(SingleNetwork):
    """reading = BoxModel(folder).read(pixels, enhanced)"""

    card: DetectorCard

    def look(self, pixels: Picture, enhanced: Picture | None = None) -> list[Sighting]:
        """A sighting for each box, and one without a box for what is too faint to be given one."""
        (picture,) = network_input(self.card.input, pixels, enhanced)
        return sightings_of(*self.candidates(picture), self.card, pixels)

    def candidates(self, picture: Picture) -> tuple[Floats, Floats]:
        """Every box that the network proposes, as corners in the picture, and its class scores."""
        feed, (left, top, width, height) = self.feed(picture)
        output = self._network.run(None, feed)[0][0].astype(np.float32, copy=False)
        if self.card.finder.output == "rows":
            corners, scores = _from_rows(output, len(self.card.classes))
        else:
            centres, halves = output[:2], output[2:4] / 2
            corners, scores = np.vstack([centres - halves, centres + halves]).T, output[4:].T
        size = np.tile(picture.shape[1::-1], 2).astype(np.float32)
        inside = (corners - np.array([left, top] * 2, np.float32)) / np.array(
            [width, height] * 2, np.float32
        )
        return inside.clip(0, 1) * size, scores

    def feed(self, picture: Picture) -> tuple[dict[str, Any], tuple[int, int, int, int]]:
        """The network's input, and the left, top, width and height of the picture within it."""
        small = scaled(picture, self.card.finder)
        height, width = small.shape[:2]
        canvas, left, top = padded(small, *canvas_for(width, height, self.card.finder))
        port, place = self._network.get_inputs()[0], (left, top, width, height)
        # Our own files take bytes. One that ultralytics exported takes planes of fractions.
        if kind := {"tensor(float)": np.float32, "tensor(float16)": np.float16}.get(port.type):
            return {port.name: cv2.dnn.blobFromImage(canvas, 1 / 255).astype(kind)}, place
        return {port.name: canvas[None]}, place


def sightings_of(
    boxes: Floats, scores: Floats, card: DetectorCard, pixels: Picture
) -> list[Sighting]:
    finder, best, field = card.finder, scores.max(1), Field(pixels)

    def seen(outline: Outline | None, scores: Floats, present: bool = True) -> Sighting:
        shares = np.r_[scores.max(), 1 - scores.max()] if finder.one_class else scores
        return sighting(outline, np.log(shares + 1e-6), field, present)

    kept = strongest(boxes, best, finder.confidence, finder.overlap)
    if not kept:
        return [seen(None, scores[best.argmax()], best.max() > finder.least_confidence)]
    likely = np.union1d(np.flatnonzero(best > finder.least_confidence), kept)
    owners = _owners(boxes[likely], boxes[kept])
    # A lesion takes each class's best score from all the boxes on it, suppressed or not.
    found = [
        seen(
            Outline(_whole_pixels(boxes[index]), (), float(best[index])),
            scores[[index, *likely[owners == number]]].max(0),
        )
        for number, index in enumerate(kept)
    ]
    # Nor may a frame be cleared while there is a hint of cancer elsewhere in it.
    hints = [i for i in likely[owners < 0] if card.classes[scores[i].argmax()] not in BENIGN]
    if hints and set(CANCERS) <= set(card.classes):
        found.append(seen(None, scores[max(hints, key=best.__getitem__)]))
    return found


def _owners(boxes: Floats, lesions: Floats) -> NDArray[np.int_]:
    """For each box, the lesion that it overlaps best; or -1 if none shares half of the smaller."""
    starts = np.maximum(boxes[:, None, :2], lesions[:, :2])
    shared = (np.minimum(boxes[:, None, 2:], lesions[:, 2:]) - starts).clip(min=0).prod(2)
    own, theirs = ((each[:, 2:] - each[:, :2]).prod(1) for each in (boxes, lesions))
    near = shared > np.minimum(own[:, None], theirs) / 2
    overlaps = near * shared / (own[:, None] + theirs - shared)
    return np.where(near.any(1), overlaps.argmax(1), -1)


def strongest(boxes: Floats, scores: Floats, confidence: float, overlap: float) -> list[int]:
    """Non-maximum suppression across classes, so that one lesion has one box."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    sure = np.flatnonzero((scores > confidence) & (sizes >= 1).all(1))
    rectangles = np.hstack([boxes[sure, :2], sizes[sure]]).tolist()
    kept = cv2.dnn.NMSBoxes(rectangles, scores[sure].tolist(), confidence, overlap)
    return [int(sure[index]) for index in kept[:MOST_LESIONS]]


def _from_rows(rows: Floats, classes: int) -> tuple[Floats, Floats]:
    """An end-to-end head repeats a box for each class that it may be of."""
    corners, which = np.unique(rows[:, :4], axis=0, return_inverse=True)
    scores = np.zeros((len(corners), classes), np.float32)
    np.maximum.at(scores, (which, rows[:, 5].astype(int)), rows[:, 4])
    return corners, scores


def _whole_pixels(box: Floats) -> tuple[int, int, int, int]:
    x0, y0, x1, y1 = (int(edge + 0.5) for edge in box)
    return x0, y0, x1, y1
