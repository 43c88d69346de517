from hashlib import sha256

from dermaflow.protocols import Frame, Quality
from dermaflow.runtime import Input, Node, Output


class QualityGate(Node):
    """Marks frames that are blurred, glaring, dark, covered or not of skin, and says what to do."""

    frames = Input(Frame, delivery="latest", keep=4)
    judged = Output(Frame, name="frames")

    def start(self) -> None:
        from dermaflow.imaging.quality.gate import NETWORK, Gate
        from dermaflow.models.session import open_network

        self._gate = Gate(open_network(NETWORK, self.config.threads))
        self.describe(network_sha256=sha256(NETWORK.read_bytes()).hexdigest())

    def on_frames(self, frame: Frame) -> None:
        verdict = self._gate.judge(frame.pixels)
        quality = Quality(problem=verdict.problem, sharpness=verdict.sharpness, glare=verdict.glare)
        self.judged.send(Frame.of(frame, quality=quality))
