"""The two ends of a link. A sender binds one ROUTER, and each reader connects a DEALER to it.

A reader announces itself with an empty frame, and acknowledges messages by number. The sender
keeps a message until then, so it decides what is dropped, and can send again what a restarted
reader never saw. While a reader has a backlog, small messages and their answers go in batches.

A reader's routing id is LINK#PID. Were it the same after a restart, a new message could reach the
new process ahead of the older ones that its announcement asks for.
"""

import ctypes
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

import zmq

from dermaflow.protocols.parcels import INLINE_BYTES, Header, Parcel, unbundle
from dermaflow.protocols.wire import MOST_ARRAY_BYTES, MOST_TEXT_BYTES

Delivery = Literal["latest", "buffered", "lossless"]
Socket = zmq.Socket[bytes]
# As plain numbers, since arithmetic on pyzmq's flags takes longer than sending.
MORE, NO_WAIT, READABLE = int(zmq.SNDMORE), int(zmq.DONTWAIT), int(zmq.POLLIN)

BUFFER_BYTES = 256 << 20
"""What a `buffered` link may queue before it drops."""
WINDOW_MESSAGES = 128
WINDOW_BYTES = 4 << 20
"""Past either window a sender awaits an acknowledgement, once two messages are in flight."""
BACKLOG = 8
"""With this many messages in flight the reader is busy, and the next can wait for company."""
BATCH = 48
MOST_REPLY_BYTES = 4096
"""A sender hangs up on a reader that says more than this."""


class Tally(ctypes.Structure):
    """A link's counters. They lie in shared memory, and so outlive the processes at both ends."""

    # Written by the sender.
    sent: int
    shed: int
    depth: int
    last_mortal: int
    """The newest message that must not be dropped, and yet would die with its sender."""
    # Written by the reader. Each step is one write, so a kill cannot leave them at odds.
    received: int
    missed: int
    in_hand: int
    """The number of the message that was begun last."""
    attempts: int
    """How often that one has been begun."""
    reader_pid: int
    # Written by the supervisor too, when it gives up on a node.
    reader_gone: int
    sender_gone: int

    _fields_ = tuple((name, ctypes.c_int64) for name in __annotations__)

    @property
    def position(self) -> int:
        """The number of the last message that the reader is done with."""
        return self.received + self.missed

    @property
    def dropped(self) -> int:
        if self.reader_gone:
            return self.sent - self.received
        # The reader learns of the sender's drops late, and alone knows what a dead sender lost.
        return max(self.shed, self.missed)


class Outlet:
    """The sender's end of one link."""

    def __init__(self, router: Socket, delivery: Delivery, tally: Tally, keep: int = 1) -> None:
        self._keep = keep
        self._router = router
        self._reader = b""
        self._delivery = delivery
        self.tally = tally
        self._waiting: deque[Parcel] = deque()
        self._in_flight: deque[Parcel] = deque()
        self._queued_bytes = 0
        self._flying_bytes = 0

    @property
    def ready(self) -> bool:
        return bool(self._reader or self.tally.reader_gone)

    @property
    def backed_up(self) -> bool:
        """Whether the sender must take no more work for now."""
        return self._delivery == "lossless" and self.is_stalled and not self.finished

    @property
    def is_stalled(self) -> bool:
        """Whether messages wait for the reader's answer, and not only for their batch to fill."""
        return bool(self._waiting) and not (self._reader and self._has_credit())

    @property
    def finished(self) -> bool:
        return bool(self.tally.reader_gone)

    @property
    def idle(self) -> bool:
        return self.finished or not (self._waiting or self._in_flight)

    @property
    def owed(self) -> int:
        """How many messages are unacknowledged that this link promises not to drop."""
        queued = (*self._in_flight, *self._waiting)
        return sum(parcel.essential or self._delivery != "latest" for parcel in queued)

    def is_past(self, seq: int) -> bool:
        """Whether every message up to that number has been acknowledged or dropped."""
        queue = self._in_flight or self._waiting
        return not queue or queue[0].seq > seq

    def offer(self, parcel: Parcel) -> None:
        """Sends, queues or drops the parcel. It never waits."""
        if parcel.seq > self.tally.sent:
            self.tally.sent = parcel.seq
        if self.finished:
            return
        if self._delivery == "latest" and not parcel.essential:
            droppable = [waiting for waiting in self._waiting if not waiting.essential]
            if len(droppable) >= self._keep:
                self._waiting.remove(droppable[0])
                self._queued_bytes -= droppable[0].size
                self.tally.shed += 1
        full = self._queued_bytes and self._queued_bytes + parcel.size > BUFFER_BYTES
        if self._delivery == "buffered" and full and not parcel.essential:
            self.tally.shed += 1
            return
        self._waiting.append(parcel)
        self._queued_bytes += parcel.size
        self._flush()

    def hear(self, reader: bytes, reply: bytes) -> None:
        if reply.isdigit():
            acknowledged = int(reply)
            while self._in_flight and self._is_settled(self._in_flight[0], acknowledged):
                size = self._in_flight.popleft().size
                self._queued_bytes -= size
                self._flying_bytes -= size
        elif not reply and self._is_current(reader):
            self._reader = reader
            self._waiting.extendleft(reversed(self._in_flight))
            self._in_flight.clear()
            self._flying_bytes = 0
        self._flush()

    def forget(self) -> None:
        """Frees what is queued for a reader that is gone."""
        self._waiting.clear()
        self._in_flight.clear()
        self._queued_bytes = self._flying_bytes = self.tally.depth = 0

    def _is_current(self, reader: bytes) -> bool:
        # A busy sender may hear a dead reader's announcement after its successor's.
        pid = self.tally.reader_pid
        return not pid or reader.endswith(b"#%d" % pid)

    @staticmethod
    def _is_settled(parcel: Parcel, acknowledged: int) -> bool:
        # The end is kept until the reader is gone, in case that reader is restarted first.
        return parcel.seq <= acknowledged and parcel.mark != "end"

    def _has_credit(self) -> bool:
        flying = len(self._in_flight)
        if self._delivery == "latest":
            return flying == 0
        return flying < 2 or (flying < WINDOW_MESSAGES and self._flying_bytes < WINDOW_BYTES)

    def _flush(self) -> None:
        while self._is_due() and (batch := self._next_batch()):
            self._router.send(self._reader, MORE)
            self._router.send(b"".join(batch))
        self.tally.depth = len(self._waiting) + len(self._in_flight)

    def _is_due(self) -> bool:
        return bool(self._reader and self._waiting) and (
            len(self._in_flight) < BACKLOG
            or len(self._waiting) >= BATCH
            or self._queued_bytes - self._flying_bytes >= INLINE_BYTES
        )

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        full_at = self._flying_bytes + INLINE_BYTES
        while self._waiting and (self._waiting[0].mark or self._has_credit()):
            parcel = self._waiting.popleft()
            batch.append(parcel.data)
            if parcel.mark != "step":
                self._in_flight.append(parcel)
                self._flying_bytes += parcel.size
            if len(batch) == BATCH or self._flying_bytes >= full_at:
                break
        return batch


class Inlet:
    """The reader's end of one link."""

    def __init__(self, context: zmq.Context[Socket], name: bytes, tally: Tally) -> None:
        self.tally = tally
        self.arrived: deque[tuple[Header, list[bytes]]] = deque()
        self._unanswered = 0
        self.socket = new_dealer(context)
        tally.reader_pid = os.getpid()
        self.socket.routing_id = b"%b#%d" % (name, tally.reader_pid)
        self.socket.probe_router = 1

    def receive(self) -> None:
        while _is_readable(self.socket):
            # With no header a message has no number. If it had one, the gap will show.
            with suppress(ValueError):
                for header, *frames in islice(unbundle(self.socket.recv()), BATCH):
                    self.arrived.append((Header.read(header), frames))

    def settle(self, header: Header) -> None:
        """After taking an arrival: answers now, unless it holds no slot and more is at hand."""
        self._unanswered += not header.mark
        holds_slots = header.arrays and any(handle.place for handle in header.arrays)
        if self._unanswered >= (BATCH // 2 if self.arrived and not holds_slots else 1):
            self.acknowledge()

    def acknowledge(self) -> None:
        self._unanswered = 0
        # With no sender there is nobody to tell, and its successor starts afresh.
        with suppress(zmq.Again):
            self.socket.send(b"%d" % self.tally.position, NO_WAIT)

    def close(self) -> None:
        self.tally.reader_gone = 1
        self.arrived.clear()
        self.acknowledge()


def link_of(reader: bytes) -> bytes:
    return reader.partition(b"#")[0]


def new_dealer(context: zmq.Context[Socket]) -> Socket:
    dealer = _socket(context, zmq.DEALER)
    # Each connection starts afresh, so a sender that has been restarted hears the announcement.
    dealer.immediate = 1
    dealer.reconnect_ivl = 20
    dealer.maxmsgsize = MOST_ARRAY_BYTES + MOST_TEXT_BYTES + WINDOW_BYTES
    return dealer


def new_router(context: zmq.Context[Socket]) -> Socket:
    router = _socket(context, zmq.ROUTER)
    router.router_handover = 1
    router.maxmsgsize = MOST_REPLY_BYTES
    return router


def waiting_at(socket: Socket) -> Iterator[list[bytes]]:
    while _is_readable(socket):
        yield socket.recv_multipart()


def _is_readable(socket: Socket) -> bool:
    return bool(zmq.zmq_poll([(socket, READABLE)], 0))


def _socket(context: zmq.Context[Socket], kind: int) -> Socket:
    socket = context.socket(kind)
    socket.linger = 100
    socket.hwm = 0  # Credits bound the queues. ZeroMQ's own limit would drop without a word.
    return socket
