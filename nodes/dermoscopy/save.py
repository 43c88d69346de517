from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from pydantic import Field

from dermaflow.imaging.save import DEFAULT_MODE, Calibration, Enhancer, Rendering, modes
from dermaflow.protocols import EnhancedFrame, Frame, SetMode
from dermaflow.runtime import Control, Feed, Input, Node, Output, SettingError, Settings
from dermaflow.runtime.ports import Sender


class Save(Node):
    """Renders each frame in narrow bands, from spectra estimated by SAVE.

    `frames` is for models, and never changes mode. `view` is for people, and follows `SetMode`.
    """

    class Config(Settings):
        mode: str = Field(DEFAULT_MODE, coerce_numbers_to_str=True)
        """save, paper, melanin, haemoglobin, contrast, bands in nm (415,540) or a .json file."""
        calibration: Path | None = None
        """A file from `dermaflow calibrate`. Without one, frames are marked as uncalibrated."""
        basis: Literal["skin", "chart"] | None = None
        """The spectra that colours are taken to have, in place of the mode's own choice."""
        renderings: tuple[Path, ...] = ()
        """Files from `dermaflow bands` that the view may be switched to, by their names."""

        def enhancer(self) -> Enhancer:
            try:
                calibration = self.calibration and Calibration.load(self.calibration.expanduser())
            except (OSError, ValueError) as error:
                raise SettingError("calibration", str(error)) from error
            try:
                return Enhancer(self.mode, calibration, self.basis)
            except (OSError, ValueError) as error:
                raise SettingError("mode", str(error)) from error

        def offered(self) -> dict[str, Rendering]:
            try:
                loaded = [Rendering.load(path.expanduser()) for path in self.renderings]
            except (OSError, ValueError) as error:
                raise SettingError("renderings", str(error)) from error
            return {rendering.name: rendering for rendering in loaded}

        def rendering(self) -> str:
            """The `rendering` of every frame sent to models. No table is built."""
            return self.enhancer().rendering

    config: Config

    frames = Input(Frame, delivery="latest", keep=4)
    commands = Control(SetMode)
    out = Output(EnhancedFrame, name="frames")
    view = Output(EnhancedFrame)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        config.enhancer()
        config.offered()

    def start(self) -> None:
        self._for_models = self._for_people = self.config.enhancer().prepare()
        self._offered = self.config.offered()
        self._builder = ThreadPoolExecutor(1)
        self._next: Future[Enhancer] | None = None
        calibration = self._for_models.calibration
        self.describe(
            rendering=self._for_models.rendering,
            calibration=calibration.model_dump(mode="json") if calibration else None,
        )

    def on_commands(self, command: SetMode) -> None:
        try:
            wanted = self._enhancer(command.mode)
        except ValueError as error:
            self.log.warning("the view keeps its mode: %s", error)
            return
        if self._next:
            self._next.cancel()
        self._next = self._builder.submit(wanted.prepare)

    def on_frames(self, frame: Frame) -> None:
        # Live, the old mode stays until the new table is ready. A replay must not depend on how
        # long that takes, so it waits.
        if self._next and (self._next.done() or not self.host.run.live):
            ready, self._next = self._next, None
            if error := ready.exception():  # Which must not cost the models this frame.
                self.log.warning("the view keeps its mode: %s", error)
            else:
                self._for_people = ready.result()
        message = None
        if self.out.wired:
            self.out.send(message := _render(frame, self._for_models, self.out))
        if self.view.wired:
            if message is None or self._for_people is not self._for_models:
                message = _render(frame, self._for_people, self.view)
            self.view.send(message)

    def stop(self) -> None:
        self._builder.shutdown(cancel_futures=True)

    def _enhancer(self, mode: str) -> Enhancer:
        if mode in (self.config.mode, self._for_models.mode):
            return self._for_models
        if modes.is_file(mode):
            raise ValueError("a command cannot name a file: list it in the setting `renderings`")
        calibration = self._for_models.calibration
        wanted = Enhancer(self._offered.get(mode, mode), calibration, self.config.basis)
        ready = {known.rendering: known for known in (self._for_people, self._for_models)}
        return ready.get(wanted.rendering, wanted)


def _render(frame: Frame, enhancer: Enhancer, port: Sender[EnhancedFrame]) -> EnhancedFrame:
    return EnhancedFrame.of(
        frame,
        enhanced=enhancer.enhance(frame.pixels, out=port.borrow(frame.pixels.shape)),
        mode=enhancer.mode,
        rendering=enhancer.rendering,
        calibrated=enhancer.calibrated,
    )
