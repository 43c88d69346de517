"""Where the console listens. This is light to import, unlike the server itself."""

import errno
import ipaddress
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dermaflow.protocols.crowd import Crowd

DEFAULT_PORT = 8470


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Listener(socket.socket):
    """Counts connections as they are accepted. A web server does so only once they speak."""

    def __init__(self, bound: socket.socket) -> None:
        # asyncio turns off Nagle's delay only on sockets that name TCP as their protocol.
        super().__init__(bound.family, bound.type, socket.IPPROTO_TCP, bound.detach())
        self._crowd = Crowd(self.getsockname()[1])
        self._callers: dict[int, tuple[socket.socket, tuple[str, int]]] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        for descriptor, (earlier, _) in list(self._callers.items()):
            if earlier.fileno() < 0:
                self._crowd.leave(descriptor)
                del self._callers[descriptor]
        self._callers[connection.fileno()] = connection, address[:2]
        self._crowd.arrive(connection.fileno())
        return connection, address

    def vouch_for(self, client: tuple[str, int]) -> None:
        for connection, address in self._callers.values():
            if address == client:
                self._crowd.vouch_for(connection.fileno())


@dataclass(frozen=True)
class Door:
    """A listening socket, and what it takes to be let in."""

    socket: Listener
    token: str
    names: tuple[str, ...] = ()
    """What a browser may call this machine, besides its address. The first is printed."""
    certificate: Path | None = None
    key: Path | None = None

    @property
    def port(self) -> int:
        return int(self.socket.getsockname()[1])

    @property
    def address(self) -> str:
        host = self.names[0] if self.names else self.socket.getsockname()[0]
        host = f"[{host}]" if ":" in host else host
        scheme = "https" if self.certificate else "http"
        return f"{scheme}://{host}:{self.port}/?token={quote(self.token)}"


def listen(host: str, port: int, *, or_any_port: bool) -> Listener:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    try:
        return Listener(socket.create_server(address, family=family))
    except OSError as error:
        if or_any_port and error.errno == errno.EADDRINUSE:
            return listen(host, 0, or_any_port=False)
        raise OSError(error.errno, os.strerror(error.errno or 0)) from error


def names_of(host: str) -> tuple[str, ...]:
    """The names that listening on `host` implies."""
    try:
        return (socket.gethostname(),) if ipaddress.ip_address(host).is_unspecified else ()
    except ValueError:
        return (host,)
