"""From what the networks saw to what may be said. The safety rules for a frame are all here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dermaflow.models.card import BENIGN, CANCERS, MALIGNANT, Card, TierName
from dermaflow.models.framing import Region
from dermaflow.models.outlines import MOST_LESIONS, Outline

LEAST_SIDE_PX = 48
"""A lesion that spans fewer pixels shows none of the structures that the model goes by."""
MOST_CUT = 0.15
"""A lesion with more of its outline on the field's edge is too far out of view to be cleared."""
PRESENCE_ALONE = 3
"""The log-odds that make a lesion of what has no outline. Mottled skin often gets less."""


@dataclass(frozen=True)
class Sighting:
    """What the networks made of one lesion or, with no outline, of the likeliest place for one."""

    outline: Outline | None
    logits: NDArray[np.float32]
    presence: float
    """The classifiers' log-odds that this is a lesion, and not plain skin."""
    features: NDArray[np.float32]
    novelty: float
    evidence: NDArray[np.float32]
    """Rows x columns x classes, over `region`."""
    region: Region
    cut: float = 0
    """The share of its outline that is the edge of the frame, or of its ring."""


@dataclass(frozen=True)
class Scored:
    sighting: Sighting
    probabilities: dict[str, float]
    malignancy: float | None


@dataclass(frozen=True)
class Reading:
    status: Literal["ok", "no_lesion", "uncertain"]
    reason: str | None
    refer: bool | None = None
    lesions: tuple[Scored, ...] = ()
    """The most suspicious first."""


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    shares: NDArray[np.float64] = odds / odds.sum(-1, keepdims=True)
    return shares


def conclude(sightings: Sequence[Sighting], card: Card, tier: TierName) -> Reading:
    """The answer for one frame."""
    kept = [sighting for sighting in sightings if _is_lesion(sighting)]
    if not kept:
        return Reading("no_lesion", "No lesion is in view. Centre the lesion under the lens.")
    lesions = [_score(sighting, card, tier) for sighting in kept]
    lesions.sort(key=lambda lesion: -(lesion.malignancy or 0))
    worst, threshold = lesions[0], card.tiers[tier].threshold
    referred = worst.malignancy is not None and worst.malignancy >= threshold

    # A referral rests on its own lesion, but to clear a frame is to clear all that is in it.
    doubts = [_doubt(lesion.sighting, card) for lesion in ([worst] if referred else lesions)]
    if not referred and len(sightings) >= MOST_LESIONS:
        doubts.append("There are too many lesions in view to score them all. Move closer to one.")
    if not referred and any(sighting.cut > MOST_CUT for sighting in kept):
        doubts.append("Part of the lesion is out of view. Centre it, or zoom out.")
    doubt = next(filter(None, doubts), None)
    status: Literal["ok", "uncertain"] = "uncertain" if doubt else "ok"
    if referred or doubt:
        return Reading(status, doubt, referred or None, tuple(lesions))
    caveat = _cannot_clear(lesions, card, threshold)
    return Reading(status, caveat, None if caveat else False, tuple(lesions))


def _is_lesion(sighting: Sighting) -> bool:
    """One network's word is enough, if it is sure."""
    if sighting.outline is None:
        return sighting.presence > PRESENCE_ALONE
    return sighting.presence > 0 or sighting.outline.confidence > 0.9


def _score(sighting: Sighting, card: Card, tier: TierName) -> Scored:
    calibration = card.tiers[tier]
    offsets = [calibration.offsets.get(name, 0) for name in card.classes]
    shares = softmax(sighting.logits / calibration.temperature + offsets)
    probabilities = dict(zip(card.classes, shares.round(5).tolist(), strict=True))
    knows_any = set(MALIGNANT) & set(card.classes)
    return Scored(sighting, probabilities, _total(probabilities, MALIGNANT) if knows_any else None)


def _total(probabilities: dict[str, float], classes: Iterable[str]) -> float:
    return min(1.0, round(sum(probabilities.get(name, 0.0) for name in classes), 5))


def _doubt(sighting: Sighting, card: Card) -> str | None:
    if card.novelty and sighting.novelty > card.novelty.limit:
        return "This is unlike the pictures that the model learned from. Judge it by eye."
    if sighting.outline is None:
        return "There may be a lesion, but it has no clear border. Centre it and look again."
    if sighting.presence <= 0:
        return "This may be plain skin. Centre the lesion and look again."
    x0, y0, x1, y1 = sighting.outline.box
    if max(x1 - x0, y1 - y0) < LEAST_SIDE_PX:
        return "A lesion is too small in the picture to judge. Zoom in on it."
    return None


def _cannot_clear(lesions: Sequence[Scored], card: Card, threshold: float) -> str | None:
    if unknown := [name for name in CANCERS if name not in card.classes]:
        return f"This model cannot rule out cancer: it does not know {', '.join(unknown)}."
    if any(1 - _total(lesion.probabilities, BENIGN) >= threshold for lesion in lesions):
        return "This may be of a class that is not known to be benign."
    return None
