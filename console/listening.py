"""Where the console listens. This is light to import, unlike the server itself."""

import errno
import ipaddress
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

DEFAULT_PORT = 8470


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Door:
    """A listening socket, and what it takes to be let in."""

    socket: socket.socket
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


def listen(host: str, port: int, *, or_any_port: bool) -> socket.socket:
    family, _, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    try:
        bound = socket.create_server(address, family=family)
    except OSError as error:
        if or_any_port and error.errno == errno.EADDRINUSE:
            return listen(host, 0, or_any_port=False)
        raise OSError(error.errno, os.strerror(error.errno or 0)) from error
    # asyncio turns off Nagle's delay only on sockets that name TCP as their protocol.
    return socket.socket(family, socket.SOCK_STREAM, protocol, bound.detach())


def names_of(host: str) -> tuple[str, ...]:
    """The names that listening on `host` implies."""
    try:
        return (socket.gethostname(),) if ipaddress.ip_address(host).is_unspecified else ()
    except ValueError:
        return (host,)
