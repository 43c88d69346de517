"""A source's TCP connection to a scanner, kept up for as long as the source runs."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from pydantic import Field

from dermaflow.imaging.ultrasound.echoes import Echoes
from dermaflow.nodes.devices import FrozenError, Vigil
from dermaflow.nodes.ultrasound.settings import ProbeSettings
from dermaflow.protocols import Scan
from dermaflow.runtime import Output, Source

WAIT_S = 0.25
"""The longest that one socket call may keep the node from its links."""

Receive = Callable[[int], bytes]


class Address(ProbeSettings):
    host: str = Field("127.0.0.1", min_length=1)
    """The scanner's name or address."""
    port: int = Field(ge=1, le=65535)
    """The port on which it listens."""
    stall_s: float = Field(10, gt=0)
    """A connection that is silent for this long is made afresh."""
    frozen_s: float | None = Field(2, gt=0)
    """After this long of frames that are equal bit for bit, no more are passed on. Null: never."""


class CutShortError(ConnectionError):
    """A connection was lost with part of a frame received."""


class Scanner(Source):
    """A subclass speaks the scanner's protocol, in `serve`."""

    config: Address
    scans = Output(Scan)

    def serve(self, receive: Receive) -> None:
        """Called for each connection. It ends one that is out of step by raising ValueError."""
        raise NotImplementedError

    def acquire(self) -> NoReturn:
        config = self.config
        self.vigil = Vigil(self, "probe", config.frozen_s)
        while True:
            try:
                with socket.create_connection((config.host, config.port), WAIT_S) as connection:
                    self.serve(_Reader(connection, self, config.stall_s).receive)
            except ValueError as error:
                self.vigil.report_bad(self.origin(), error)
            except OSError as error:
                self.vigil.is_news(OSError(f"{config.host}:{config.port}: {error}"))
                if isinstance(error, CutShortError):
                    self.fail(self.origin(), error)
            self.sleep(2 * WAIT_S)

    def pass_on(self, echoes: Echoes) -> None:
        try:
            if self.vigil.is_fresh(echoes.samples):
                scan = self._scaled(self.config.scan(echoes, self.origin))
                self.vigil.note_sound()
                self.scans.send(scan)
        except FrozenError as error:
            if self.vigil.is_news(error):
                self.fail(self.origin(), error)

    def _scaled(self, scan: Scan) -> Scan:
        """Less any stated spacing that a change of size may have made untrue."""
        # More samples of RF only reach deeper, but a picture with more rows may be a finer one.
        sample_mm = self.config.sample_mm if scan.signal == "brightness" else None
        stated = {"sample_mm": sample_mm, "line_mm": self.config.line_mm}
        unknown = {name: None for name, spacing in stated.items() if spacing}
        if not unknown or self.vigil.scale_holds(scan.samples.shape, *stated.values()):
            return scan
        return scan.model_copy(update={"acquisition": scan.acquisition.model_copy(update=unknown)})


class _Reader:
    def __init__(self, connection: socket.socket, source: Source, stall_s: float) -> None:
        self._connection, self._source, self._stall_s = connection, source, stall_s

    def receive(self, count: int) -> bytes:
        """Exactly `count` bytes. A part of a frame is never returned."""
        rest = memoryview(data := bytearray(count))
        heard = time.monotonic()
        try:
            while rest:
                with suppress(TimeoutError):
                    if not (size := self._connection.recv_into(rest)):
                        raise ConnectionError("the scanner closed the connection")
                    rest, heard = rest[size:], time.monotonic()
                self._source.sleep(0)
                if rest and time.monotonic() - heard > self._stall_s:
                    raise ConnectionError(f"nothing has come for {self._stall_s:g} s")
        except ConnectionError as error:
            if len(rest) < count:
                raise CutShortError(f"{error}, in the middle of a frame") from error
            raise
        return bytes(data)
