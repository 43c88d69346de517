"""B-mode to findings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from dermaflow.models.ultrasound_card import UltrasoundCard
from dermaflow.nodes.ultrasound.sweep import Sweep
from dermaflow.protocols import BMode, Sonogram
from dermaflow.runtime import Feed, Input, Node, Output, SettingError, Settings


class SonogramReader(Node):
    """Finds the skin and its lesions in each B-mode picture, and measures them."""

    class Config(Settings):
        method: Literal["skin", "published"] = "skin"
        """`published` is the paper's block DCT with Otsu's threshold, which measures nothing."""
        block: int = Field(16, ge=4, le=32)
        """The side of a block of the block map, in pixels."""
        model: Path | None = None
        """A folder from `dermaflow train ultrasound-...`. Without one there is no malignancy."""

    config: Config
    images = Input(BMode)
    findings = Output(Sonogram)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        if config.model:
            try:
                UltrasoundCard.read(config.model.expanduser())
            except (ValueError, OSError) as error:
                raise SettingError("model", str(error)) from error

    def start(self) -> None:
        from dermaflow.nodes.ultrasound.interpreting import Interpreter

        config, model = self.config, None
        if config.model:
            from dermaflow.models.ultrasound import UltrasoundModel

            self.check(config, {})
            try:
                model = UltrasoundModel(config.model.expanduser(), config.threads)
            except (ValueError, OSError) as error:
                raise SettingError("model", str(error)) from error
            self.describe(model=model.card.name, sha256=dict(model.card.sha256))
        self._interpreter = Interpreter(config.method == "published", config.block, model)
        self._sweep = Sweep()

    def on_images(self, image: BMode) -> None:
        self.findings.send(self._sweep.add(self._interpreter.interpret(image)))
