"""A limit on the connections at one port, which strangers cannot use to lock anyone out."""

import socket
from contextlib import suppress

MOST_CONNECTIONS = 128


class Crowd:
    """Past the limit, it hangs up on the oldest connection that has shown no key or token.

    Connections go by their descriptors, which stay their server's to close.
    """

    def __init__(self, port: int) -> None:
        self._port = port
        self._is_known: dict[int, bool] = {}

    def arrive(self, descriptor: int) -> None:
        self.leave(descriptor)
        self._is_known[descriptor] = False
        if len(self._is_known) > MOST_CONNECTIONS:
            oldest = next(each for each, is_known in self._is_known.items() if not is_known)
            self.leave(oldest)
            with suppress(OSError):
                self._hang_up(oldest)

    def vouch_for(self, descriptor: int) -> None:
        if descriptor in self._is_known:
            self._is_known[descriptor] = True

    def leave(self, descriptor: int) -> None:
        self._is_known.pop(descriptor, None)

    def _hang_up(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        try:
            # News of a closing may come late, when the descriptor is something else's.
            if connection.getsockname()[1:2] == (self._port,):
                connection.shutdown(socket.SHUT_RDWR)
        finally:
            connection.detach()
