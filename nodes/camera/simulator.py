from pydantic import Field

from dermaflow.protocols import Frame
from dermaflow.runtime import Output, Settings, Source


class SimulatedCamera(Source):
    """A simulated dermatoscope, held by hand on one drawn lesion after another."""

    class Config(Settings):
        width: int = Field(1920, ge=64, le=8192)
        """Pixels across."""
        height: int = Field(1080, ge=64, le=8192)
        """Pixels down."""
        fps: float = Field(30, gt=0, le=1000)
        """Frames a second."""
        seed: int = Field(0, ge=0)
        """The same seed gives the same frames."""
        dwell_s: float = Field(8, ge=1)
        """Seconds on each lesion."""

    config: Config
    frames = Output(Frame)
    simulated = True

    def start(self) -> None:
        from dermaflow.imaging.camera.simulator import Dermatoscope

        config = self.config
        self._scope = Dermatoscope(config.width, config.height, config.seed, config.dwell_s)
        self.describe(width=config.width, height=config.height, fps=config.fps, seed=config.seed)

    def acquire(self) -> None:
        for number, _ in enumerate(self.pace(self.config.fps)):
            origin = self.origin()
            pixels = self.frames.borrow((self.config.height, self.config.width, 3))
            self._scope.render(number / self.config.fps, pixels)
            self.frames.send(
                Frame(origin=origin, pixels=pixels, mm_per_pixel=self._scope.mm_per_pixel)
            )

    def stop(self) -> None:
        self._scope.close()
