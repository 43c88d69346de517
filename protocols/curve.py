"""Sockets between hosts. There is only one kind: TCP, encrypted and authenticated by CURVE."""

from collections.abc import Sequence
from pathlib import Path

import zmq
from zmq.auth import create_certificates, load_certificate

from dermaflow.protocols.links import Socket

HANDSHAKE_S = 3
"""A connection that has shown no known key by then is closed."""


def make_keys(hosts: Sequence[str], folder: Path) -> None:
    """A folder for each host, with its own secret key and every host's public key."""
    folder.mkdir(mode=0o700, parents=True)
    for host in hosts:
        (folder / host).mkdir(mode=0o700)
        _, secret = create_certificates(folder / host, host)
        Path(secret).chmod(0o600)
    for host in hosts:
        public = (folder / host / f"{host}.key").read_bytes()
        for other in hosts:
            (folder / other / f"{host}.key").write_bytes(public)


class Keys:
    def __init__(self, folder: Path, host: str, hosts: Sequence[str]) -> None:
        for name in (f"{host}.key_secret", *(f"{each}.key" for each in hosts)):
            if not (folder / name).is_file():
                command = f"dermaflow keys {' '.join(hosts)}"
                raise ValueError(f"there is no {folder / name}: `{command}` makes the keys")
        self._public, secret = load_certificate(folder / f"{host}.key_secret")
        if secret is None:
            raise ValueError(f"{folder / host}.key_secret holds no secret key")
        self._secret = secret
        self._known = {each: load_certificate(folder / f"{each}.key")[0] for each in hosts}

    def callback(self, domain: str, key: bytes) -> bool:
        """For ZeroMQ's authenticator: whether `key` is one of this graph's hosts."""
        return key in self._known.values()

    def secure(self, socket: Socket, server: str | None = None) -> None:
        """Makes `socket` a client of the host `server` or, without one, a server."""
        socket.curve_publickey, socket.curve_secretkey = self._public, self._secret
        if server:
            socket.curve_serverkey = self._known[server]
        else:
            socket.curve_server = True
        # TCP alone would take minutes to give up on a cut cable, and seconds to try again.
        socket.heartbeat_ivl, socket.heartbeat_timeout = 1000, 5000
        socket.set(zmq.CONNECT_TIMEOUT, 1000)
        socket.reconnect_ivl = 200
        socket.handshake_ivl = HANDSHAKE_S * 1000
