import secrets
import time
from collections import Counter
from collections.abc import Mapping
from typing import Literal

import zmq

from dermaflow.nodes.network.peers import PeerSettings, Ping, follow
from dermaflow.protocols import Failure, Message
from dermaflow.protocols.links import Outlet, Tally, link_of, new_router, waiting_at
from dermaflow.protocols.parcels import pack_inline
from dermaflow.runtime import Feed, Input, Node, SettingError

FAREWELL_S = 1.0


class Sender(Node):
    """Serves this host's outputs to the other hosts, and to no key but theirs."""

    live_only = True

    class Config(PeerSettings):
        routes: dict[str, dict[str, Literal["latest", "buffered"]]]
        """For each output, the hosts that read it and how."""

    config: Config
    streams = Input(Message, delivery="buffered")

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        config.load_keys()

    def start(self) -> None:
        from zmq.auth.thread import ThreadAuthenticator

        keys, context = self.config.load_keys(), zmq.Context()
        self._authenticator = ThreadAuthenticator(context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback(credentials_provider=keys)
        self._router = new_router(context)
        keys.secure(self._router)
        try:
            self._router.bind(f"tcp://{self.config.address}")
        except zmq.ZMQError as error:
            problem = f"cannot listen at {self.config.address}: {error.strerror}"
            raise SettingError("address", problem) from error
        self._life = secrets.randbits(62)
        self._counts: Counter[str] = Counter()
        self._links: dict[bytes, tuple[Outlet, Tally]] = {}
        for stream, readers in self.config.routes.items():
            for host, delivery in readers.items():
                name, tally = f"{host}/{stream}".encode(), Tally()
                self._links[name] = Outlet(self._router, delivery, tally), tally
        self.host.watch(self._router, self._hear)

    def on_streams(self, message: Message) -> None:
        stream = self.sender
        self._counts[stream] += 1
        parcel = pack_inline(message, self._counts[stream], self._life)
        for host, delivery in self.config.routes[stream].items():
            outlet, tally = self._links[f"{host}/{stream}".encode()]
            shed = tally.shed
            outlet.offer(parcel)
            if delivery == "buffered" and tally.shed > shed:
                self.log.critical("%s is out of reach, and has lost messages of %s", host, stream)

    def on_failure(self, failure: Failure) -> None:
        self.on_streams(failure)

    def on_gap(self, count: int) -> None:
        self._counts[self.sender] += count

    def stop(self) -> None:
        deadline = time.monotonic() + FAREWELL_S
        while time.monotonic() < deadline and not all(end.idle for end, _ in self._links.values()):
            self._router.poll(20)
            self._hear()
        if owed := sum(end.owed for end, _ in self._links.values()):
            self.log.critical("%d messages never reached another host, and are lost", owed)

    def _hear(self) -> None:
        for name, reply, *_ in waiting_at(self._router):
            if end := self._links.get(link_of(name)):
                end[0].hear(name, reply)
            elif reply.startswith(b"{"):
                self._answer(name, Ping.model_validate_json(reply))
            else:
                self.log.warning("another host asks for %r: is its graph the same?", name)

    def _answer(self, name: bytes, ping: Ping) -> None:
        run = self.host.run
        if ping.your_shift_ns is not None:
            follow(run, ping.your_shift_ns)
        pong = Ping(sent_ns=ping.sent_ns, answered_ns=run.now_ns(), shift_ns=run.shift_ns.value)
        self._router.send_multipart([name, pong.model_dump_json().encode()])
