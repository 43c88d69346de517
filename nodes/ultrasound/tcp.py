"""A digitiser that sends bare frames over TCP."""

from collections.abc import Mapping
from functools import partial
from itertools import count

from dermaflow.imaging.ultrasound.formats.raw import Layout
from dermaflow.nodes.ultrasound.connection import Address, Receive, stay_connected
from dermaflow.nodes.ultrasound.settings import RawSettings
from dermaflow.protocols import Scan
from dermaflow.runtime import Feed, Output, SettingError, Source

VERIFY_EVERY = 10


class Digitiser(Source):
    """Receives raw frames of a fixed layout from a TCP server, and reconnects."""

    class Config(Address, RawSettings):
        pass

    config: Config
    scans = Output(Scan)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        _layout(config)

    def acquire(self) -> None:
        stay_connected(self, self.config, partial(self._serve, _layout(self.config)))

    def _serve(self, layout: Layout, receive: Receive) -> None:
        """Nothing marks where a frame starts, so each connection must start with one."""
        receive(layout.header_bytes)
        for number in count():
            echoes = layout.decode(receive(layout.frame_bytes), verify=number % VERIFY_EVERY == 0)
            self.scans.send(self.config.scan(echoes, self.origin))


def _layout(config: RawSettings) -> Layout:
    if (layout := config.layout()) is None:
        raise SettingError("samples", "give the size of a frame, as `samples` and `lines`")
    return layout
