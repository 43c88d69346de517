"""The card of an ultrasound classifier. `dermaflow check` reads it, so it is light to import."""

import hashlib
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from dermaflow.models.card import MALIGNANT, Entry, FileName, Probability, read_card, sha256

Architecture = Literal["ultrasound-svd", "ultrasound-dinov2"]
ENCODER, WEIGHTS = "encoder.onnx", "weights.npz"
SKIN = "skin"
SKIN_CANCERS = {"BCC", "SCC", "MEL"}


class UltrasoundCard(Entry):
    version: Literal[1] = 1
    modality: Literal["ultrasound"] = "ultrasound"
    architecture: Architecture
    classes: tuple[str, ...] = Field(min_length=2)
    tissue: str | None
    """What the training scans show, or None if nothing said."""
    simulated: bool
    """Whether any training scan was simulated: the model then scores no real one."""
    range_db: float
    """Of the B-mode that was made from RF for training."""
    threshold: Probability
    """A scan whose malignancy is this or more is referred."""
    counts: dict[str, int]
    """Training files in each class: the prior that the probabilities reflect."""
    seed: int
    trained_on: tuple[str, ...]
    """Digests of the training files, so that `evaluate` can refuse them."""
    sha256: dict[FileName, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        card = read_card(cls, folder, "ultrasound")
        for name in (ENCODER, WEIGHTS):
            if not (folder / name).is_file() or sha256(folder / name) != card.sha256.get(name):
                raise ValueError(f"{folder / name} is missing, or not the file that its card names")
        return card

    @property
    def name(self) -> str:
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        return f"{self.architecture}-{digest[:8]}"

    @property
    def can_clear(self) -> bool:
        """Whether a low malignancy means anything: the model must know every skin cancer."""
        return "MALIGNANT" in self.classes or set(self.classes) >= SKIN_CANCERS

    def malignancy(self, probabilities: dict[str, float]) -> float:
        return min(sum(share for name, share in probabilities.items() if name in MALIGNANT), 1)

    def why_not_for(self, *, simulated: bool) -> str | None:
        """Why it may give no probabilities for a scan of skin, if so."""
        if self.tissue != SKIN:
            return f"the model was trained on {self.tissue or 'tissue not stated to be skin'}"
        if self.simulated and not simulated:
            return "the model was trained on simulated scans"
        return None
