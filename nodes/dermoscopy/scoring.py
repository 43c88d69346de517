"""What the nodes that run a model share: checking it, opening it, and wording its answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dermaflow.models.card import CANCERS, OTHER, Card, TierName, model_folder
from dermaflow.protocols.dermoscopy import EnhancedFrame, Frame, Lesion
from dermaflow.runtime import Node
from dermaflow.runtime.node import Feed, SettingError

if TYPE_CHECKING:
    from dermaflow.models.serving import Model

Fields = dict[str, Any]


def check_model(name: Path | str, feeds: Sequence[Feed]) -> Card:
    try:
        folder = model_folder(name)
        card = Card.read(folder)
        card.verify(folder, card.sha256)
        for feed in feeds if card.rendering else []:
            if not issubclass(feed.kind, EnhancedFrame):
                card.check_rendering(None)
            # A recording has no setting to ask: its frames are checked as they come.
            elif hasattr(feed.config, "rendering"):
                card.check_rendering(feed.config.rendering())
    except (ValueError, OSError) as error:
        raise SettingError("model", str(error)) from error
    return card


def start_model(
    node: Node, name: Path | str, tier: TierName = "live", device: str = "cpu"
) -> "Model":
    from dermaflow.models.serving import open_model
    from dermaflow.models.session import NoCudaError

    try:
        model = open_model(model_folder(name), tier, node.config.threads, device)
    except (ValueError, OSError) as error:
        key = "device" if isinstance(error, NoCudaError) else "model"
        raise SettingError(key, str(error)) from error
    card = model.card
    node.log.info("running %s on %s", model.name, model.device)
    node.describe(
        model=model.name,
        device=model.device,
        thresholds={card.name(tier): entry.threshold for tier, entry in card.tiers.items()},
        sha256=dict(card.sha256),
    )
    return model


def rejection(frame: Frame) -> Fields | None:
    """The fields of an unfit frame's `Detection`."""
    problem = frame.quality and frame.quality.problem
    return {"status": "rejected", "reason": problem} if problem else None


def fields_of(model: "Model", frame: Frame) -> Fields:
    """The fields of a fit frame's `Detection`."""
    save = frame if isinstance(frame, EnhancedFrame) else None
    model.card.check_rendering(save.rendering if save else None)
    reading = model.read(frame.pixels, save.enhanced if save else None)
    fields: Fields = {
        "status": reading.status,
        "reason": reading.reason,
        "refer": reading.refer,
        "model": model.name,
    }
    if not reading.lesions:
        return fields
    worst, (height, width) = reading.lesions[0], frame.pixels.shape[:2]
    # Where `OTHER` takes in some cancers, the sum of the rest would read as "benign".
    graded = OTHER not in model.card.classes or set(CANCERS) <= set(model.card.classes)
    return fields | {
        "probabilities": worst.probabilities,
        "malignancy": worst.malignancy if graded else None,
        "box": worst.sighting.outline.box if worst.sighting.outline else None,
        "heat_map": model.heat_map(worst, width, height),
        "detections": tuple(
            Lesion(
                box=outline.box,
                outline=outline.points,
                probabilities=lesion.probabilities,
                malignancy=lesion.malignancy if graded else None,
            )
            for lesion in reading.lesions
            if (outline := lesion.sighting.outline)
        ),
    }
