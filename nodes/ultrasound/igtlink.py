"""A scanner that speaks OpenIGTLink, such as one behind a PLUS server."""

from pydantic import Field

from dermaflow.nodes.scanners import Address, Receive, Scanner

MOST_DEVICES_TOLD = 16


class OpenIgtLink(Scanner):
    """Receives RF or B-mode from an OpenIGTLink server, and reconnects."""

    class Config(Address):
        port: int = Field(18944, ge=1, le=65535)
        """The server's port."""
        device: str | None = None
        """The image stream to take, by its device name. Unset: the first that is heard."""

    config: Config

    def start(self) -> None:
        self._device = self.config.device
        self._passed_over: set[str] = set()

    def serve(self, receive: Receive) -> None:
        from dermaflow.imaging.ultrasound.formats.igtl import HEADER, Header, decode_image

        config = self.config
        while True:
            header = Header.parse(receive(HEADER.size))
            body = receive(header.body_bytes)
            if header.kind != "IMAGE" or not self._is_wanted(header.device):
                continue
            try:
                for echoes in decode_image(header, body, config.signal, config.order):
                    self.pass_on(echoes)
            except ValueError as error:
                self.vigil.report_bad(self.origin(), error)

    def _is_wanted(self, device: str) -> bool:
        if self._device is None:
            self._device = device
            self.describe(device=device)
        untold = device not in self._passed_over and len(self._passed_over) < MOST_DEVICES_TOLD
        if device != self._device and untold:
            self._passed_over.add(device)
            self.log.warning("passing over the images of %r: `device` is %r", device, self._device)
        return device == self._device
