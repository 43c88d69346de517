from collections.abc import Mapping
from pathlib import Path

from dermaflow.models.card import SHIPPED, Card, TierName
from dermaflow.protocols.dermoscopy import Detection, EnhancedFrame, Frame, Lesion
from dermaflow.runtime import Input, Node, Output, Settings
from dermaflow.runtime.node import Feed, SettingError


class Detector(Node):
    """Outlines the lesions in each frame, scores them, and says whether to refer."""

    class Config(Settings):
        model: Path | None = None
        """A folder written by `dermaflow train`. Unset: the shipped model."""
        tier: TierName = "live"
        """`live` keeps up with video. `capture` is more accurate, and some ten times slower."""

    config: Config
    frames = Input(Frame, delivery="latest")
    findings = Output(Detection)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        folder = _folder(config)
        try:
            card = Card.read(folder)
            card.verify(folder, card.files(config.tier))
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

        try:
            self.model = LesionModel(_folder(self.config), self.config.tier, self.config.threads)
        except (ValueError, OSError) as error:
            raise SettingError("model", str(error)) from error
        card = self.model.card
        self.describe(
            model=self.model.name,
            threshold=card.tiers[self.config.tier].threshold,
            sha256={file: card.sha256[file] for file in card.files(self.config.tier)},
        )

    def on_frames(self, frame: Frame) -> None:
        self.findings.send(self._detect(frame))

    def _detect(self, frame: Frame) -> Detection:
        if frame.quality and frame.quality.problem:
            return Detection(origin=frame.origin, status="rejected", reason=frame.quality.problem)
        save = frame if isinstance(frame, EnhancedFrame) else None
        self.model.card.check_rendering(save.rendering if save else None)
        reading = self.model.read(frame.pixels, save.enhanced if save else None)
        finding = Detection(
            origin=frame.origin,
            status=reading.status,
            reason=reading.reason,
            refer=reading.refer,
            model=self.model.name,
        )
        if not reading.lesions:
            return finding
        worst = reading.lesions[0]
        height, width = frame.pixels.shape[:2]
        return Detection(
            **dict(finding)
            | {
                "probabilities": worst.probabilities,
                "malignancy": worst.malignancy,
                "box": worst.sighting.outline.box if worst.sighting.outline else None,
                "heat_map": self.model.heat_map(worst, width, height),
                "detections": tuple(
                    Lesion(
                        box=outline.box,
                        outline=outline.points,
                        probabilities=lesion.probabilities,
                        malignancy=lesion.malignancy,
                    )
                    for lesion in reading.lesions
                    if (outline := lesion.sighting.outline)
                ),
            }
        )


def _folder(config: Detector.Config) -> Path:
    return config.model.expanduser() if config.model else SHIPPED
