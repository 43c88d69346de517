"""A scanner that speaks OpenIGTLink, such as one behind a PLUS server."""

from pydantic import Field

from dermaflow.nodes.ultrasound.connection import Address, Receive, stay_connected
from dermaflow.nodes.ultrasound.settings import ProbeSettings
from dermaflow.protocols import Scan
from dermaflow.runtime import Output, Source


class OpenIgtLink(Source):
    """Receives RF or B-mode from an OpenIGTLink server, and reconnects."""

    class Config(Address, ProbeSettings):
        port: int = Field(18944, ge=1, le=65535)
        """The server's port."""
        device: str | None = None
        """The image stream to take, by its device name. Unset: the first that is heard."""

    config: Config
    scans = Output(Scan)

    def acquire(self) -> None:
        self._device = self.config.device
        self._passed_over: set[str] = set()
        stay_connected(self, self.config, self._serve)

    def _serve(self, receive: Receive) -> None:
        from dermaflow.imaging.ultrasound.formats.igtl import HEADER, Header, decode_image

        config = self.config
        while True:
            header = Header.parse(receive(HEADER.size))
            body = receive(header.body_bytes)
            if header.kind != "IMAGE" or not self._is_wanted(header.device):
                continue
            try:
                for echoes in decode_image(header, body, config.signal, config.order):
                    self.scans.send(config.scan(echoes, self.origin))
            except ValueError as error:
                self.fail(self.origin(), error)

    def _is_wanted(self, device: str) -> bool:
        if self._device is None:
            self._device = device
            self.describe(device=device)
        if device != self._device and device not in self._passed_over:
            self._passed_over.add(device)
            self.log.warning("passing over the images of %r: `device` is %r", device, self._device)
        return device == self._device
