"""One node's end of all its links: what it sends goes out, and what has arrived is at hand."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

import zmq

from dermaflow.protocols import Message
from dermaflow.protocols.links import (
    WINDOW_BYTES,
    Inlet,
    Outlet,
    Socket,
    Tally,
    link_of,
    new_router,
    waiting_at,
)
from dermaflow.protocols.parcels import Parcel, pack, pack_inline, pack_mark
from dermaflow.protocols.pool import Pool
from dermaflow.runtime.graph import Link
from dermaflow.runtime.outbox import Outbox
from dermaflow.runtime.taps import Taps

TRIM_EVERY_S = 10.0
STEP = pack_mark("step", 0)
_BACKED_UP = attrgetter("backed_up")


@dataclass(frozen=True)
class Topology:
    folder: Path
    nodes: list[str]
    links: list[Link]

    def address(self, node: str) -> str:
        return f"ipc://{self.folder}/{self.nodes.index(node)}.sock"


@dataclass(frozen=True)
class Feeder:
    """A link into this node."""

    link: Link
    inlet: Inlet
    sender: int

    def has_news(self) -> bool:
        tally = self.inlet.tally
        return bool(self.inlet.arrived or tally.sender_gone) and not tally.reader_gone


class Fan:
    """One output, and the links that it feeds."""

    def __init__(self, ends: list[tuple[Link, Outlet]], outbox: Outbox) -> None:
        self.outlets = [outlet for _, outlet in ends]
        self.is_control = any(link.control for link, _ in ends)
        self.outbox = outbox
        self.is_stalled = self.copies_much = False

    def resume(self) -> int:
        """Sends what a dead predecessor owed. Returns the last number that it had used."""
        for parcel in self.outbox.left_behind():
            for outlet in self.outlets:
                if parcel.seq > outlet.tally.position:
                    outlet.offer(parcel)
        return max(outlet.tally.sent for outlet in self.outlets)

    def offer(self, parcel: Parcel) -> None:
        self.is_stalled = False
        for outlet in self.outlets:
            outlet.offer(parcel)
            self.is_stalled |= outlet.is_stalled

    def offer_for_certain(self, parcel: Parcel) -> None:
        if not self.outbox.keep(parcel):
            for outlet in self.outlets:
                outlet.tally.last_mortal = parcel.seq
        self.offer(parcel)

    def is_delivered(self, seq: int) -> bool:
        return all(outlet.finished or outlet.tally.position >= seq for outlet in self.outlets)


class Wiring:
    def __init__(self, node: str, topology: Topology, tallies: list[Tally], live: bool) -> None:
        self._live = live
        self._topology = topology
        self.pool = Pool(topology.folder, topology.nodes.index(node), len(topology.nodes))
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._router = new_router(self._context)
        self._router.bind(topology.address(node))
        self._taps = Taps(self._router)
        self._poller = zmq.Poller()
        self._watched: dict[Socket | int, Callable[[], object]] = {}
        self.watch(self._router, self.hear_readers)
        self._bell, self._bell_pull = socket.socketpair()
        self._bell_pull.setblocking(False)
        self.watch(self._bell.fileno(), partial(self._bell.recv, 4096))
        self._outlets: dict[bytes, tuple[Link, Outlet]] = {}
        by_port: dict[str, list[tuple[Link, Outlet]]] = {}
        self.feeders: list[Feeder] = []
        for number, (link, tally) in enumerate(zip(topology.links, tallies, strict=True)):
            name = b"link-%d" % number
            if link.sender == node:
                end = self._outlets[name] = (
                    link,
                    Outlet(self._router, link.delivery, tally, link.keep),
                )
                by_port.setdefault(link.output, []).append(end)
            if link.reader == node:
                inlet = Inlet(self._context, name, tally)
                self.feeders.append(Feeder(link, inlet, topology.nodes.index(link.sender)))
        self._fans = {
            port: Fan(ends, Outbox(topology.folder / f"outbox-{node}.{port}"))
            for port, ends in by_port.items()
        }
        self._data_outlets = [outlet for link, outlet in self._outlets.values() if not link.control]
        self._last_seq = {port: fan.resume() for port, fan in self._fans.items()}
        self._next_trim = time.monotonic() + TRIM_EVERY_S

    def watch(self, source: Socket | int, on_readable: Callable[[], object]) -> None:
        self._watched[source] = on_readable
        self._poller.register(source, zmq.POLLIN)

    def connect(self) -> None:
        """Tells the senders that this node is ready."""
        for feeder in self.feeders:
            feeder.inlet.socket.connect(self._topology.address(feeder.link.sender))
            self.watch(feeder.inlet.socket, feeder.inlet.receive)

    def exchange(self, wait_s: float) -> None:
        """Takes in whatever has arrived, waiting up to `wait_s` for the first of it."""
        self.pool.collect()
        for ready, _ in self._poller.poll(round(wait_s * 1000)):
            self._watched[ready]()

    def wake(self) -> None:
        """Ends the wait in `exchange`, from any thread."""
        with suppress(BlockingIOError):
            self._bell_pull.send(b"!")

    def hear_readers(self) -> None:
        for reader, reply, *_ in waiting_at(self._router):
            if end := self._outlets.get(link_of(reader)):
                end[1].hear(reader, reply)
            else:
                self._taps.hear(reader, reply)

    def is_wired(self, port: str) -> bool:
        return port in self._fans or bool(self._taps.wanting(port))

    def send(self, port: str, message: Message, ends_step: bool = False) -> None:
        """`ends_step` is for a source's message when the run is not live."""
        seq = self._last_seq.get(port, 0) + 1
        if fan := self._fans.get(port):
            if self._live and message.essential:
                # Inline, since a handle is void once its sender is dead.
                fan.offer_for_certain(pack_inline(message, seq))
            elif fan.is_control:
                # Holds may only move downstream, and a control link may point the other way.
                fan.offer(pack_inline(message, seq))
            else:
                if fan.copies_much and not fan.is_stalled:
                    self.hear_readers()  # Which may free a slot that is still in the cache.
                fan.offer(parcel := pack(message, seq, self.pool, ends_step))
                fan.copies_much = parcel.copied >= WINDOW_BYTES
        self._last_seq[port] = seq
        self._taps.offer(port, message, seq)
        if ends_step:
            for other in self._fans.values():
                if other is not fan:
                    other.offer(STEP)
        # Heard only now, a reader that has become free gets this message and not an older one.
        if fan and fan.is_stalled:
            self.hear_readers()

    def skip(self, port: str, count: int) -> None:
        self._last_seq[port] = self._last_seq.get(port, 0) + count

    def end_step(self) -> None:
        for outlet in self._data_outlets:
            outlet.offer(STEP)

    def end_stream(self) -> None:
        for link, outlet in self._outlets.values():
            if not link.control:
                outlet.offer(pack_mark("end", self._last_seq[link.output]))

    def tidy(self) -> None:
        """Frees what no reader needs any more."""
        for _, outlet in self._outlets.values():
            if outlet.finished:
                outlet.forget()
        for fan in self._fans.values():
            fan.outbox.clear(fan.is_delivered)
        if (now := time.monotonic()) >= self._next_trim:
            self._next_trim = now + TRIM_EVERY_S
            self.pool.trim()

    @property
    def readers_ready(self) -> bool:
        return all(outlet.ready for outlet in self._data_outlets)

    def can_send(self) -> bool:
        return not any(map(_BACKED_UP, self._data_outlets))

    @property
    def delivered(self) -> bool:
        """After the end mark: whether every reader has all that it will ever take."""
        return all(outlet.idle for _, outlet in self._outlets.values())

    def close(self) -> None:
        self._context.destroy()
