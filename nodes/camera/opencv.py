from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ConfigDict, Field, field_serializer

from dermaflow.imaging.camera.addresses import is_stream, is_video_file, masked
from dermaflow.nodes.devices import Vigil
from dermaflow.nodes.playlist import Playlist
from dermaflow.protocols import Frame, Origin
from dermaflow.protocols.arrays import RgbImage
from dermaflow.runtime import Feed, Output, SettingError, Settings, Source

if TYPE_CHECKING:
    from dermaflow.imaging.camera.capture import Connection, Drain
    from dermaflow.imaging.video import RawFrame

_RETRY_S = 0.5
_USB_REQUESTS = {"format", "width", "height", "fps", "exposure", "white_balance_k", "focus"}


class OpenCvCamera(Source):
    """A USB dermatoscope, a network camera or a video file. A lost camera is reconnected."""

    class Config(Settings):
        model_config = ConfigDict(hide_input_in_errors=True, coerce_numbers_to_str=True)

        source: str = Field(min_length=1, repr=False)
        """A camera's name or path from `dermaflow devices`, an rtsp or http URL, or a video."""
        format: str = Field("MJPG", pattern="^[A-Za-z0-9]{3,4}$")
        """USB: the pixel format to ask for. Over USB 2, only MJPG is fast enough for 1080p."""
        width: int = Field(1920, gt=0)
        """USB: pixels across."""
        height: int = Field(1080, gt=0)
        """USB: pixels down."""
        fps: float = Field(30, gt=0)
        """USB: frames a second. A stream or a video keeps its own rate."""
        exposure: float | None = None
        """USB: a fixed exposure, in the driver's units (0.1 ms on Linux)."""
        white_balance_k: int | None = Field(None, gt=0)
        """USB: a fixed white balance. A colour calibration holds only with one."""
        focus: float | None = None
        """USB: a fixed focus, in the driver's units."""
        mm_per_pixel: float | None = Field(None, gt=0)
        """The scale on the skin, if known. It holds only for frames of the first one's size."""
        stall_s: float = Field(2, gt=0)
        """Reconnect after this long without a frame."""
        frozen_s: float | None = Field(2, gt=0)
        """Reconnect after this long of frames that are equal bit for bit. Null: never."""
        loop: bool = False
        """Video: start again at the end, instead of ending the run."""

        @field_serializer("source")
        def _hide_password(self, source: str) -> str:
            return masked(source)

    config: Config
    frames = Output(Frame)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        if is_video_file(config.source) and not Path(config.source).expanduser().is_file():
            raise SettingError("source", f"there is no file {config.source}")
        if is_stream(config.source) and "***" in config.source:
            raise SettingError("source", "this address was masked for a recording; give it in full")

    def start(self) -> None:
        from dermaflow.imaging.camera.capture import UsbCamera, open_stream

        config = self.config
        requests = config.model_dump(include=_USB_REQUESTS, exclude_none=True)
        self._connect: Callable[[], Connection] = (
            partial(open_stream, config.source, config.stall_s)
            if is_stream(config.source)
            else UsbCamera(config.source, requests | {"format": config.format.upper()}).open
        )
        self._skipped = 0

    def acquire(self) -> None:
        if is_video_file(self.config.source):
            playlist = Playlist(self, [Path(self.config.source).expanduser()])
            while self._play(playlist) and self.config.loop:
                pass
        else:
            self._vigil = Vigil(self, "camera", self.config.frozen_s)
            while True:
                self._capture_until_lost()

    def stop(self) -> None:
        if self._skipped:
            self.describe(frames_skipped=self._skipped)

    def _play(self, playlist: Playlist) -> bool:
        """Plays a video at its own pace, and says whether it was whole."""
        for path in playlist.files():
            ticks = None
            for raw, fps in playlist.read(path, self._frames_in(path)):
                next(ticks := ticks or self.pace(fps))
                origin = self.origin(path)
                try:
                    self._send(raw, _decoded(raw), origin, self.config.mm_per_pixel)
                except ValueError as error:
                    self.fail(origin, error)
        return not playlist.failed

    def _frames_in(self, path: Path) -> Iterator[tuple["RawFrame", float]]:
        from dermaflow.imaging.video import Video

        with Video(path) as video:
            self.describe(**video.mode)
            yield from ((raw, video.fps) for raw in video)

    def _capture_until_lost(self) -> None:
        from dermaflow.imaging.camera.capture import Drain

        drain = Drain(self._connect, self.config.stall_s)
        try:
            with drain:
                self._forward(drain)
        except OSError as error:
            if self._vigil.is_news(error):  # Once, not at every attempt.
                self.fail(self.origin(), error)
        finally:
            self._skipped += drain.skipped
        self.sleep(_RETRY_S)
        if drain.holds_device:
            raise RuntimeError("the camera's driver hangs, and only a new process can free it")

    def _forward(self, drain: "Drain") -> None:
        connection = None
        while True:
            raw = drain.take(timeout_s=0.05)
            self.sleep(0)
            if not raw:
                continue
            origin = self.origin()
            if not connection and (connection := drain.connection):
                self.describe(**connection.facts)
                for refusal in connection.refused:
                    self.log.warning("camera: %s", refusal)
            if self._vigil.is_fresh(raw.data):
                self._pass_on(raw, origin)

    def _pass_on(self, raw: "RawFrame", origin: Origin) -> None:
        try:
            pixels = _decoded(raw)
        except ValueError as error:
            return self._vigil.report_bad(origin, error)
        self._vigil.note_sound()
        scale = self.config.mm_per_pixel
        holds = scale and self._vigil.scale_holds(pixels.shape, scale)
        return self._send(raw, pixels, origin, scale if holds else None)

    def _send(self, raw: "RawFrame", pixels: RgbImage, origin: Origin, scale: float | None) -> None:
        self.frames.send(Frame(origin=origin, pixels=pixels, encoded=raw.jpeg, mm_per_pixel=scale))


def _decoded(raw: "RawFrame") -> RgbImage:
    try:
        return raw.rgb()
    except ValueError as error:
        raise ValueError(f"the camera sent a bad frame: {error}") from error
