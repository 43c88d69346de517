"""A source's TCP connection to a scanner, kept up for as long as the source runs."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from pydantic import Field

from dermaflow.runtime import Settings, Source

WAIT_S = 0.25
"""The longest that one socket call may keep the node from its links."""

Receive = Callable[[int], bytes]


class Address(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    """The scanner's name or address."""
    port: int = Field(ge=1, le=65535)
    """The port on which it listens."""
    stall_s: float = Field(10, gt=0)
    """A connection that is silent for this long is made afresh."""


def stay_connected(source: Source, address: Address, serve: Callable[[Receive], None]) -> NoReturn:
    """Calls `serve` for each connection. It ends one that is out of step by raising ValueError."""
    reported = None
    while True:
        try:
            with socket.create_connection((address.host, address.port), WAIT_S) as connection:
                reader = _Reader(connection, source, address.stall_s)
                try:
                    serve(reader.receive)
                finally:
                    reported = None if reader.received else reported
        except ValueError as error:
            source.fail(source.origin(), error)
        except OSError as error:
            if str(error) != reported:
                source.log.warning("%s:%d: %s; trying again", address.host, address.port, error)
            reported = str(error)
        source.sleep(2 * WAIT_S)


class _Reader:
    def __init__(self, connection: socket.socket, source: Source, stall_s: float) -> None:
        self._connection, self._source, self._stall_s = connection, source, stall_s
        self.received = False

    def receive(self, count: int) -> bytes:
        """Exactly `count` bytes. A part of a frame is never returned."""
        rest = memoryview(data := bytearray(count))
        heard = time.monotonic()
        while rest:
            with suppress(TimeoutError):
                if not (size := self._connection.recv_into(rest)):
                    cut = " in the middle of a frame" if len(rest) < count else ""
                    raise ConnectionError(f"the scanner closed the connection{cut}")
                rest, heard, self.received = rest[size:], time.monotonic(), True
            self._source.sleep(0)
            if rest and time.monotonic() - heard > self._stall_s:
                raise ConnectionError(f"nothing has come for {self._stall_s:g} s")
        return bytes(data)
