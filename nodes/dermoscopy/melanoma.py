from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from dermaflow.nodes.dermoscopy.scoring import check_model, fields_of, rejection, start_model
from dermaflow.protocols.dermoscopy import Frame, GaborDetection
from dermaflow.runtime import Input, Node, Output, Settings
from dermaflow.runtime.node import Feed, SettingError

if TYPE_CHECKING:
    from dermaflow.models.gabor import GaborModel


class Melanoma(Node):
    """Tells melanoma from other lesions with the Gabor-CNN, and outlines it."""

    class Config(Settings):
        model: Literal["shipped:gabor-cnn"] | Path = "shipped:gabor-cnn"
        """A folder written by `dermaflow train gabor-cnn`."""
        show_gabor: bool = True
        """Send the Gabor picture with each finding, for a pictures sink to draw."""

    config: Config
    frames = Input(Frame, delivery="latest")
    findings = Output(GaborDetection)
    model: "GaborModel"

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        card = check_model(config.model, [])
        if card.kind != "gabor-cnn":
            problem = f"is a {card.architecture} model, not a Gabor-CNN: give it to the detector"
            raise SettingError("model", f"{config.model} {problem}")

    def start(self) -> None:
        self.model = cast("GaborModel", start_model(self, self.config.model))

    def on_frames(self, frame: Frame) -> None:
        if not (fields := rejection(frame)):
            fields = fields_of(self.model, frame)
            if self.config.show_gabor:
                fields["gabor"] = self.model.gabor_picture(frame.pixels)
        self.findings.send(GaborDetection(origin=frame.origin, **fields))
