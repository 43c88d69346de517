"""Opens a dermoscopy model of any kind."""

from pathlib import Path

from dermaflow.models.boxes import BoxModel
from dermaflow.models.card import Card, TierName
from dermaflow.models.gabor import GaborModel
from dermaflow.models.lesions import LesionModel
from dermaflow.models.single import SingleNetwork

Model = LesionModel | SingleNetwork


def open_model(
    folder: Path,
    tier: TierName = "live",
    threads: int = 1,
    device: str = "cpu",
    card: Card | None = None,
) -> Model:
    """`card` stands in for the folder's own."""
    card = card or Card.read(folder)
    if card.kind == "detector":
        return BoxModel(folder, threads, device, card)
    if card.kind == "gabor-cnn":
        return GaborModel(folder, threads, device, card)
    return LesionModel(folder, tier, threads, device, card)
