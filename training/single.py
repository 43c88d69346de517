"""Finishes a model that is one network: a detector, or the Gabor-CNN."""

from collections.abc import Sequence
from pathlib import Path

import cv2

from dermaflow.models.card import Card, Tier, TierName
from dermaflow.models.serving import open_model
from dermaflow.training.finishing import seal
from dermaflow.training.samples import Sample
from dermaflow.training.survey import Seen, survey

ONE_TIER: dict[TierName, Tier] = {"live": Tier(), "capture": Tier()}
"""Captures get the same answer as live frames."""


def look_over(draft: Card, folder: Path, val: Sequence[Sample]) -> list[Seen]:
    model = open_model(folder, threads=cv2.getNumThreads(), card=draft)
    return survey(model, val, "Calibrating")


def finish(
    draft: Card,
    out: Path,
    training: Sequence[Sample],
    val: Sequence[Sample],
    seen: Sequence[Seen] = (),
) -> Card:
    """Calibrates on `val`, which may already have been `seen`, and writes the card."""
    seen = seen or look_over(draft, out, val)
    return seal(draft, out, dict.fromkeys(draft.tiers, seen), training, val)
