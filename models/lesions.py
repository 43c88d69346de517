"""The dermoscopy model as it is served: outline the lesions, then classify a crop about each."""

import math
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.field import Field
from dermaflow.models.card import MALIGNANT, SHIPPED, Card, Pass, TierName
from dermaflow.models.framing import Picture, Region, crop, network_input, resize, surround
from dermaflow.models.novelty import Familiar
from dermaflow.models.outlines import (
    MOST_LESIONS,
    SURE,
    Outline,
    likeliest_place,
    strips_beside,
    trace,
)
from dermaflow.models.reading import Reading, Scored, Sighting, conclude
from dermaflow.models.session import device_of, open_network

HEAT_MAP_SIDE = 96
FLIPS = np.s_[:, :], np.s_[::-1, ::-1], np.s_[:, ::-1], np.s_[::-1, :]


class LesionModel:
    """One tier of a model folder.

    reading = LesionModel(tier="capture").read(load_picture("mole.jpg"))
    """

    def __init__(
        self,
        folder: Path = SHIPPED,
        tier: TierName = "live",
        threads: int = 1,
        device: str = "cpu",
        card: Card | None = None,
    ) -> None:
        """`card` stands in for the folder's own."""
        self.card = card = card or Card.read(folder)
        self._folder = folder
        self._open = partial(open_network, threads=threads, device=device)
        self._networks: dict[str, Any] = {}
        self._load(tier)
        self._familiar = Familiar.read(folder / card.novelty.file) if card.novelty else None
        self.device = device_of(self._networks[card.finder.file])

    def at(self, tier: TierName) -> Self:
        """Another tier of this model. A network that both use is loaded only once."""
        other = copy(self)
        other._load(tier)
        return other

    def _load(self, tier: TierName) -> None:
        self.tier, self.name = tier, self.card.name(tier)
        files = [file for file in self.card.files(tier) if file not in self._networks]
        self.card.verify(self._folder, files)
        self._networks |= {f: self._open(self._folder / f) for f in files if f.endswith(".onnx")}

    def read(self, pixels: Picture, enhanced: Picture | None = None) -> Reading:
        """The answer for an RGB frame. A SAVE model also needs the frame's rendering."""
        return conclude(self.look(pixels, enhanced), self.card, self.tier)

    def look(self, pixels: Picture, enhanced: Picture | None = None) -> list[Sighting]:
        """The networks' raw answers. If nothing is outlined, the classifiers get a second look."""
        planes = network_input(self.card.input, pixels, enhanced)
        odds, (height, width) = self._odds(pixels), pixels.shape[:2]
        if not (outlines := trace(odds, width, height)):
            return [self._classify(planes, likeliest_place(odds, width, height))]
        outlines = self._with_fainter(outlines, pixels)[:MOST_LESIONS]
        field = Field(pixels)
        return [self._classify(planes, o.box, o, o.share_on_edge(field)) for o in outlines]

    def _with_fainter(self, outlines: list[Outline], pixels: Picture) -> list[Outline]:
        """A dark lesion can blind the finder to a faint one, so it looks again beside it."""
        height, width = pixels.shape[:2]
        strips = strips_beside(outlines, width, height)
        for strip in strips[: self.card.tiers[self.tier].finder_views]:
            part = crop(pixels, strip)
            for found in trace(self._odds(part), part.shape[1], part.shape[0]):
                more = found.moved(*strip[:2])
                if more.confidence >= SURE and not any(map(more.touches, outlines)):
                    outlines = [*outlines, more]
        return outlines

    def _odds(self, pixels: Picture) -> NDArray[np.float32]:
        finder = self.card.finder
        height, width = pixels.shape[:2]
        upright = height > width
        if upright:
            small = resize(pixels, finder.height, finder.width).swapaxes(0, 1)
        else:
            small = resize(pixels, finder.width, finder.height)
        flips = FLIPS[: self.card.tiers[self.tier].finder_views]
        maps = [self._run(finder.file, small[flip])[0][flip] for flip in flips]
        odds: NDArray[np.float32] = np.mean(maps, axis=0)
        return odds.T if upright else odds

    def heat_map(self, lesion: Scored, width: int, height: int) -> Picture:
        """Where the evidence lies for the likeliest class or, in a referral, cancer."""
        names = list(lesion.probabilities)
        if lesion.malignancy and lesion.malignancy >= self.card.tiers[self.tier].threshold:
            names = [name for name in names if name in MALIGNANT]
        likeliest = max(names, key=lesion.probabilities.__getitem__)
        evidence = lesion.sighting.evidence
        support = evidence[..., self.card.classes.index(likeliest)] - evidence.mean(-1)
        support = np.maximum(support - np.percentile(support, 25), 0)
        scale = HEAT_MAP_SIDE / max(width, height)
        heat = np.zeros((math.ceil(height * scale), math.ceil(width * scale)), np.uint8)
        x0, y0, x1, y1 = lesion.sighting.region
        window = crop(heat, (x0 * scale, y0 * scale, x1 * scale, y1 * scale))
        if window.size:
            smooth = cv2.GaussianBlur(support, (3, 3), 0)
            window[:] = cv2.resize(smooth * (255 / (smooth.max() + 1e-6)), window.shape[::-1])
        return heat

    def _classify(
        self, planes: list[Picture], box: Region, outline: Outline | None = None, cut: float = 0
    ) -> Sighting:
        height, width = planes[0].shape[:2]
        passes = self.card.tiers[self.tier].passes
        regions = [surround(box, width, height, p.framing.margin, p.framing.least) for p in passes]
        answers = [self._pass(p, planes, r) for p, r in zip(passes, regions, strict=True)]
        logits = np.average(
            [evidence.mean((0, 1)) for evidence, _ in answers], 0, [p.weight for p in passes]
        ).astype(np.float32)
        features = answers[0][1]
        novelty = self._familiar.distance(features) if self._familiar else 0
        evidence = answers[-1][0][..., :-1]
        return Sighting(
            outline, logits[:-1], float(logits[-1]), features, novelty, evidence, regions[-1], cut
        )

    def _pass(
        self, step: Pass, planes: list[Picture], region: Region
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The evidence, turned upright and averaged over the views; and the first's features."""
        view = np.dstack([resize(crop(plane, region), step.side, step.side) for plane in planes])
        maps, features = [], []
        for number in step.views:
            flip, axes = FLIPS[number % 4], (1, 0, 2) if number >= 4 else (0, 1, 2)
            evidence, pooled = self._run(step.file, view[flip].transpose(axes))
            rows = math.isqrt(len(evidence))
            maps.append(evidence.reshape(rows, rows, -1).transpose(axes)[flip])
            features.append(pooled)
        return np.mean(maps, axis=0), features[0]

    def _run(self, file: str, picture: Picture) -> list[NDArray[np.float32]]:
        feed = {"pictures": np.ascontiguousarray(picture)[None]}
        return [output[0] for output in self._networks[file].run(None, feed)]
