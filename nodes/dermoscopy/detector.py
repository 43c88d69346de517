from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dermaflow.models.card import SHIPPED, Card, TierName
from dermaflow.protocols.dermoscopy import Detection, EnhancedFrame, Frame, Lesion
from dermaflow.runtime import Input, Node, Output, Settings
from dermaflow.runtime.node import Feed, SettingError

if TYPE_CHECKING:
    from dermaflow.models.lesions import LesionModel


class Detector(Node):
    """Outlines the lesions in each frame, scores them, and says whether to refer."""

    class Config(Settings):
        model: Path | None = None
        """A folder written by `dermaflow train`. Unset: the shipped model."""
        tier: TierName = "live"
        """`live` keeps up with video. `capture` is more accurate; captures always get it."""
        device: Literal["auto", "cpu", "cuda"] = "auto"
        """`cuda` needs onnxruntime-gpu. `auto` takes it where it works."""

    config: Config
    frames = Input(Frame, delivery="latest")
    findings = Output(Detection)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        folder = _folder(config)
        try:
            card = Card.read(folder)
            card.verify(folder, card.sha256)
            for feed in feeds.get("frames", []) if card.rendering else []:
                if not issubclass(feed.kind, EnhancedFrame):
                    card.check_rendering(None)
                # A recording has no setting to ask: its frames are checked as they come.
                elif hasattr(feed.config, "rendering"):
                    card.check_rendering(feed.config.rendering())
        except (ValueError, OSError) as error:
            raise SettingError("model", str(error)) from error

    def start(self) -> None:
        from dermaflow.models.lesions import LesionModel
        from dermaflow.models.session import NoCudaError

        config = self.config
        try:
            self.model = LesionModel(_folder(config), config.tier, config.threads, config.device)
        except (ValueError, OSError) as error:
            key = "device" if isinstance(error, NoCudaError) else "model"
            raise SettingError(key, str(error)) from error
        card = self.model.card
        self.log.info("running %s on %s", self.model.name, self.model.device)
        self.describe(
            model=self.model.name,
            device=self.model.device,
            thresholds={card.name(name): tier.threshold for name, tier in card.tiers.items()},
            sha256=dict(card.sha256),
        )

    @cached_property
    def capture_model(self) -> "LesionModel":
        return self.model.at("capture")

    def on_frames(self, frame: Frame) -> None:
        if frame.quality and frame.quality.problem:
            finding = Detection(
                origin=frame.origin, status="rejected", reason=frame.quality.problem
            )
        else:
            finding = _detect(self.capture_model if frame.origin.is_capture else self.model, frame)
        self.findings.send(finding)


def _folder(config: Detector.Config) -> Path:
    return config.model.expanduser() if config.model else SHIPPED


def _detect(model: "LesionModel", frame: Frame) -> Detection:
    save = frame if isinstance(frame, EnhancedFrame) else None
    model.card.check_rendering(save.rendering if save else None)
    reading = model.read(frame.pixels, save.enhanced if save else None)
    worst = reading.lesions[0] if reading.lesions else None
    height, width = frame.pixels.shape[:2]
    return Detection(
        origin=frame.origin,
        status=reading.status,
        reason=reading.reason,
        refer=reading.refer,
        model=model.name,
        probabilities=worst.probabilities if worst else None,
        malignancy=worst.malignancy if worst else None,
        box=worst.sighting.outline.box if worst and worst.sighting.outline else None,
        heat_map=model.heat_map(worst, width, height) if worst else None,
        detections=tuple(
            Lesion(
                box=outline.box,
                outline=outline.points,
                probabilities=lesion.probabilities,
                malignancy=lesion.malignancy,
            )
            for lesion in reading.lesions
            if (outline := lesion.sighting.outline)
        ),
    )
