import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import zmq

from dermaflow.nodes.network.peers import PeerSettings, Ping, follow
from dermaflow.protocols import Failure, Message, Record
from dermaflow.protocols.links import Inlet, Tally, new_dealer, waiting_at
from dermaflow.protocols.parcels import Header, unpack_inline
from dermaflow.runtime import Feed, Source

LOST_AFTER_S = 1.5


class Progress(Record):
    """For each port, the sender's run and the last number passed on. It outlasts a restart."""

    ports: dict[str, tuple[int, int]]


class Receiver(Source):
    """Stands in for a node on another host, under its name and with its outputs."""

    follows = True

    class Config(PeerSettings):
        peer: str
        """The host that the node runs on."""
        ports: dict[str, str]
        """Each output that is read here, and its kind of message."""

    config: Config

    @classmethod
    def outputs(cls, config: Config) -> dict[str, type[Message]]:
        return {port: Message.kinds[kind] for port, kind in config.ports.items()}

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        config.load_keys()

    def start(self) -> None:
        config, context = self.config, zmq.Context()
        stream = f"{config.host}/{self.host.name}"
        self._inlets = {
            port: Inlet(context, f"{stream}.{port}".encode(), Tally()) for port in config.ports
        }
        self._reached = (self.recall(Progress) or Progress(ports={})).ports
        # Pings have a connection of their own, where they never wait behind a frame.
        self._pinger = new_dealer(context)
        keys = config.load_keys()
        for socket in (self._pinger, *(inlet.socket for inlet in self._inlets.values())):
            keys.secure(socket, server=config.peer)
        self._pinger.connect(f"tcp://{config.address}")
        self.host.watch(self._pinger, self._hear_pongs)
        self._heard_at = time.monotonic()
        self._samples: deque[tuple[int, int]] = deque(maxlen=16)

    def acquire(self) -> None:
        for inlet in self._inlets.values():
            inlet.socket.connect(f"tcp://{self.config.address}")
            self.host.watch(inlet.socket, inlet.receive)
        while True:
            self.host.sleep_until(lambda: any(inlet.arrived for inlet in self._inlets.values()))
            for port, inlet in self._inlets.items():
                if inlet.arrived:
                    self._pass_on(port, inlet)

    def tick(self) -> None:
        run, peer = self.host.run, self.config.peer
        shift_ns = min(self._samples)[1] if self._samples else None
        leading = self.config.leads(peer)
        if shift_ns is not None and not leading:
            follow(run, shift_ns)
        ping = Ping(sent_ns=run.own_ns(), your_shift_ns=shift_ns if leading else None)
        with suppress(zmq.Again):
            self._pinger.send(ping.model_dump_json().encode(), zmq.DONTWAIT)
        lost = time.monotonic() - self._heard_at > LOST_AFTER_S
        if lost:
            self._samples.clear()
        self.set_trouble(f"no link to {peer} at {self.config.address}" if lost else None)

    def _hear_pongs(self) -> None:
        run = self.host.run
        for text, *_ in waiting_at(self._pinger):
            try:
                pong, now_ns = Ping.model_validate_json(text), run.own_ns()
            except ValueError:
                continue  # With no sound answer, the link soon shows as lost.
            halfway_ns = (pong.sent_ns + now_ns) // 2
            if self.config.leads(self.config.peer):
                shift_ns = halfway_ns + run.shift_ns.value - (pong.answered_ns - pong.shift_ns)
            else:
                shift_ns = pong.answered_ns - halfway_ns
            # The quickest round trip tells the most of the two clocks.
            self._samples.append((now_ns - pong.sent_ns, shift_ns))
            self._heard_at = time.monotonic()

    def _pass_on(self, port: str, inlet: Inlet) -> None:
        header, frames = inlet.arrived.popleft()
        life, last = self._reached.get(port, (None, 0))
        if life != header.life:
            last = header.seq - 1
        inlet.tally.received = max(header.seq, last)
        try:
            if header.seq > last:  # Or it is sent again after a reconnection.
                self.host.skip(port, header.seq - last - 1)
                if message := self._open(port, header, frames):
                    self.host.send(port, message)
        finally:  # At shutdown, `send` unwinds after sending.
            self._reached[port] = header.life, inlet.tally.received
            self.remember(Progress(ports=self._reached))
            inlet.acknowledge()

    def _open(self, port: str, header: Header, frames: list[bytes]) -> Message | None:
        with suppress(ValueError):
            message = unpack_inline(header, frames)
            if isinstance(message, (self.outputs(self.config)[port], Failure)):
                return message
        self.log.critical("dropped an invalid message from %s", self.config.peer)
        self.host.skip(port, 1)
        return None
