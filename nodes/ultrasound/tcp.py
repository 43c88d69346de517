"""A digitiser that sends bare frames over TCP."""

import time
from collections.abc import Mapping

from dermaflow.imaging.ultrasound.formats.raw import Layout
from dermaflow.nodes.scanners import Address, Receive, Scanner
from dermaflow.nodes.ultrasound.settings import RawSettings
from dermaflow.runtime import Feed, SettingError

VERIFY_EVERY_S = 0.03
"""Every frame's layout is checked, unless they come so fast that checking would fall behind."""


class Digitiser(Scanner):
    """Receives raw frames of a fixed layout from a TCP server, and reconnects."""

    class Config(Address, RawSettings):
        pass

    config: Config

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        _layout(config)

    def serve(self, receive: Receive) -> None:
        """Nothing marks where a frame starts, so each connection must start with one."""
        layout, due = _layout(self.config), 0.0
        receive(layout.header_bytes)
        while True:
            data = receive(layout.frame_bytes)
            if verify := (now := time.monotonic()) >= due:
                due = now + VERIFY_EVERY_S
            self.pass_on(layout.decode(data, verify=verify))


def _layout(config: RawSettings) -> Layout:
    if (layout := config.layout()) is None:
        raise SettingError("samples", "give the size of a frame, as `samples` and `lines`")
    return layout
