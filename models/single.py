"""What the papers' models share: each is one network, with no second tier."""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.field import Field
from dermaflow.models.card import Card, TierName
from dermaflow.models.framing import Picture
from dermaflow.models.outlines import Outline
from dermaflow.models.reading import Reading, Scored, Sighting, conclude
from dermaflow.models.session import device_of, open_network

_NOTHING = np.empty(0, np.float32)


class SingleNetwork:
    """Answers to the same calls as `LesionModel`."""

    tier: TierName = "live"

    def __init__(
        self, folder: Path, threads: int = 1, device: str = "cpu", card: Card | None = None
    ) -> None:
        """`card` stands in for the folder's own."""
        self.card = card = card or Card.read(folder)
        card.verify(folder, [card.finder.file])
        self.name = card.name(self.tier)
        self._network = open_network(folder / card.finder.file, threads, device)
        self.device = device_of(self._network)

    def at(self, tier: TierName) -> Self:
        return self

    def read(self, pixels: Picture, enhanced: Picture | None = None) -> Reading:
        """The answer for an RGB frame. A SAVE model also needs the frame's rendering."""
        return conclude(self.look(pixels, enhanced), self.card, self.tier)

    def look(self, pixels: Picture, enhanced: Picture | None = None) -> list[Sighting]:
        raise NotImplementedError

    def heat_map(self, lesion: Scored, width: int, height: int) -> None:
        return None


def sighting(
    outline: Outline | None, logits: NDArray[np.float32], field: Field, present: bool = True
) -> Sighting:
    """These networks give no features to judge novelty by, and no map of their evidence."""
    frame = 0, 0, field.width, field.height
    cut = outline.share_on_edge(field) if outline else 0
    presence = np.inf if present else -np.inf
    return Sighting(outline, logits, presence, _NOTHING, 0, _NOTHING, frame, cut)
