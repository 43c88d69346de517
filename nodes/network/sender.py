import resource
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import zmq
from zmq.utils.monitor import parse_monitor_message

from dermaflow.nodes.network.peers import PeerSettings, Ping, follow
from dermaflow.protocols import Failure, Message
from dermaflow.protocols.crowd import Crowd
from dermaflow.protocols.links import Outlet, Tally, link_of, new_router, waiting_at
from dermaflow.protocols.parcels import Parcel, pack_inline
from dermaflow.runtime import Feed, Input, Node, SettingError
from dermaflow.runtime.outbox import Outbox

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

        # ZeroMQ accepts connections even while this thread is too busy to count them.
        _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
        keys, context = self.config.load_keys(), zmq.Context()
        self._authenticator = ThreadAuthenticator(context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback(credentials_provider=keys)
        self._router = new_router(context)
        keys.secure(self._router)
        self._crowd = Crowd(int(self.config.address.rpartition(":")[2]))
        self._doorbell = self._router.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED
        )
        try:
            self._router.bind(f"tcp://{self.config.address}")
        except zmq.ZMQError as error:
            problem = f"cannot listen at {self.config.address}: {error.strerror}"
            raise SettingError("address", problem) from error
        self._outlets = {
            stream: {host: Outlet(self._router, how, Tally()) for host, how in readers.items()}
            for stream, readers in self.config.routes.items()
        }
        self._links = {
            f"{host}/{stream}".encode(): outlet
            for stream, outlets in self._outlets.items()
            for host, outlet in outlets.items()
        }
        folder = self.host.run.folder or Path()
        self._outboxes = {stream: Outbox(folder / f"abroad-{stream}") for stream in self._outlets}
        for stream, outbox in self._outboxes.items():
            for parcel in outbox.left_behind():
                self._offer(stream, parcel)
        self.host.watch(self._router, self._hear)
        self.host.watch(self._doorbell, self._count_connections)

    def on_streams(self, message: Message) -> None:
        # The numbers are those of the link that brought it, so what dies with this node is a gap.
        parcel = pack_inline(message, self.host.number, life=self.host.run.epoch_ns)
        if parcel.essential and not self._outboxes[self.sender].keep(parcel):
            self.log.warning("shared memory is full, so a capture would not outlast a restart")
        self._offer(self.sender, parcel)

    def on_failure(self, failure: Failure) -> None:
        self.on_streams(failure)

    def tick(self) -> None:
        for stream, outbox in self._outboxes.items():
            outbox.clear(partial(self._is_delivered, stream))

    def stop(self) -> None:
        deadline = time.monotonic() + FAREWELL_S
        while time.monotonic() < deadline and not all(end.idle for end in self._links.values()):
            self._router.poll(20)
            self._hear()
        if owed := sum(end.owed for end in self._links.values()):
            self.log.critical("%d messages never reached another host, and are lost", owed)

    def _is_delivered(self, stream: str, seq: int) -> bool:
        return all(outlet.is_past(seq) for outlet in self._outlets[stream].values())

    def _offer(self, stream: str, parcel: Parcel) -> None:
        for host, outlet in self._outlets[stream].items():
            shed = outlet.tally.shed
            outlet.offer(parcel)
            if self.config.routes[stream][host] == "buffered" and outlet.tally.shed > shed:
                self.log.critical("%s is out of reach, and has lost messages of %s", host, stream)

    def _count_connections(self) -> None:
        for news in map(parse_monitor_message, waiting_at(self._doorbell)):
            if news["event"] == zmq.EVENT_ACCEPTED:
                self._crowd.arrive(news["value"])
            else:
                self._crowd.leave(news["value"])

    def _hear(self) -> None:
        while self._router.poll(0):
            first, second, *_ = self._router.recv_multipart(copy=False)
            name, reply = first.bytes, second.bytes
            self._count_connections()
            self._crowd.vouch_for(second.get(zmq.SRCFD))  # Only a known key gets this far.
            if outlet := self._links.get(link_of(name)):
                outlet.hear(name, reply)
                continue
            try:
                self._answer(name, Ping.model_validate_json(reply))
            except ValueError:
                self.log.warning("another host asks for %r: is its graph the same?", name)

    def _answer(self, name: bytes, ping: Ping) -> None:
        run = self.host.run
        if ping.your_shift_ns is not None:
            follow(run, ping.your_shift_ns)
        pong = Ping(sent_ns=ping.sent_ns, answered_ns=run.now_ns(), shift_ns=run.shift_ns.value)
        self._router.send_multipart([name, pong.model_dump_json().encode()])
