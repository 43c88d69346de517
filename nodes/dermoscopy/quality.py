from typing import Any

from dermaflow.protocols import Frame, Message, Quality
from dermaflow.runtime import Input, Node


class QualityGate(Node):
    """Marks frames that are blurred, glaring, dark, covered or not of skin, and says what to do."""

    frames = Input(Frame, delivery="latest")

    @classmethod
    def outputs(cls, config: Any) -> dict[str, type[Message]]:
        return {"frames": Frame}  # An `Output` attribute could not share the input's name.

    def start(self) -> None:
        from dermaflow.imaging.quality.gate import Gate

        self._gate = Gate()

    def on_frames(self, frame: Frame) -> None:
        verdict = self._gate.judge(frame.pixels)
        quality = Quality(problem=verdict.problem, sharpness=verdict.sharpness, glare=verdict.glare)
        self.host.send("frames", Frame.of(frame, quality=quality))
