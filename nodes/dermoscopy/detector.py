from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from dermaflow.models.card import SHIPPED, ShippedName, TierName
from dermaflow.nodes.dermoscopy.scoring import check_model, fields_of, rejection, start_model
from dermaflow.protocols import Detection, Failure, Frame
from dermaflow.runtime import Input, Node, Output, Settings
from dermaflow.runtime.node import Feed

if TYPE_CHECKING:
    from dermaflow.models.serving import Model


@dataclass(frozen=True)
class Turn:
    """One detector's share of an input: message `place` of every `detectors`."""

    place: int
    detectors: int


class Detector(Node):
    """Outlines the lesions in each frame, scores them, and says whether to refer."""

    class Config(Settings):
        model: ShippedName | Path | None = None
        """A folder from `dermaflow train` or `import-model`. Unset: the default model."""
        tier: TierName = "live"
        """`live` keeps up with video. `capture` is more accurate; captures always get it."""
        device: Literal["auto", "cpu", "cuda"] = "auto"
        """`cuda` needs onnxruntime-gpu. `auto` takes it where it works."""
        turn: SkipJsonSchema[Turn | None] = Field(None, exclude=True)
        """Set only by `analyze`, when it shares the frames between two detectors."""

        @field_validator("turn", mode="before")
        @classmethod
        def _not_by_hand(cls, turn: object) -> object:
            if turn is None or isinstance(turn, Turn):  # No graph file or --set can make one.
                return turn
            raise ValueError("only `analyze` sets this: by hand it would leave frames unscored")

    config: Config
    frames = Input(Frame, delivery="latest")
    findings = Output(Detection)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        check_model(config.model or SHIPPED, feeds.get("frames", []))

    def start(self) -> None:
        config = self.config
        self.model = start_model(self, config.model or SHIPPED, config.tier, config.device)

    @cached_property
    def capture_model(self) -> "Model":
        return self.model.at("capture")

    def on_failure(self, failure: Failure) -> None:
        if self._has_turn():
            super().on_failure(failure)

    def on_frames(self, frame: Frame) -> None:
        if not self._has_turn():
            return
        fields = rejection(frame) or fields_of(
            self.capture_model if frame.origin.is_capture else self.model, frame
        )
        self.findings.send(Detection(origin=frame.origin, **fields))

    def _has_turn(self) -> bool:
        turn = self.config.turn
        return turn is None or self.host.number % turn.detectors == turn.place
