"""The two ends of a link. A sender binds one ROUTER, and each reader connects a DEALER to it.

A reader announces itself with an empty frame, and acknowledges messages by number. The sender
keeps a message until then, so it decides what is dropped, and can send again what a restarted
reader never saw. In a flood, messages and their answers go in batches.

A reader's routing id is LINK#PID. Were it the same after a restart, a new message could reach the
new process ahead of the older ones that its announcement asks for.
"""

import ctypes
import os
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

import zmq

from dermaflow.protocols.messages import Delivery
from dermaflow.protocols.parcels import INLINE_BYTES, Header, Parcel, unbundle
from dermaflow.protocols.wire import MOST_ARRAY_BYTES, MOST_TEXT_BYTES

Socket = zmq.Socket[bytes]
# As plain numbers, since arithmetic on pyzmq's flags takes longer than sending.
MORE, NO_WAIT, READABLE = int(zmq.SNDMORE), int(zmq.DONTWAIT), int(zmq.POLLIN)

BUFFER_BYTES = 256 << 20
"""What a `buffered` link may queue before it drops."""
WINDOW_MESSAGES = 128
WINDOW_BYTES = 4 << 20
"""Past either window a sender awaits an acknowledgement, once two messages are in flight."""
ROUND_TRIP_S = 0.005
"""While nothing has been in flight for this long, two large batches may pass the window of bytes.

A quick reader then never waits on its own answer, and a slow one ties up no more memory.
"""
FLOOD, FLOOD_GAP_S = 8, 0.001
"""After this many messages, each so soon after the last, the next can wait for company."""
BATCH, LARGE_BATCH, BATCH_BYTES = 48, 8, 48 << 20
ANSWER_EVERY_S = 0.002
"""A reader that has more at hand answers no more often than this."""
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
        self._is_outrun = False
        self._router = router
        self._reader = b""
        self._delivery = delivery
        self.tally = tally
        self.is_stalled = False
        """Whether messages wait for the reader's answer, and not only for their batch to fill."""
        self._waiting: deque[Parcel] = deque()
        self._in_flight: deque[Parcel] = deque()
        self._left_at: deque[float] = deque()
        self._queued_bytes = 0
        self._flying_bytes = 0
        self._streak, self._offered_at = 0, 0.0

    @property
    def ready(self) -> bool:
        return bool(self._reader or self.tally.reader_gone)

    @property
    def backed_up(self) -> bool:
        """Whether the sender must take no more work for now."""
        return self.is_stalled and self._delivery == "lossless" and not self.finished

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
        tally = self.tally
        if parcel.seq > tally.sent:
            tally.sent = parcel.seq
        if tally.reader_gone:
            return
        # With nothing ahead of it the parcel goes first, and the accounts are made up after.
        if goes_first := self._reader and not (self._waiting or self._in_flight):
            self._send(parcel.data)
        if self._delivery == "latest":
            self._is_outrun &= bool(self._in_flight)
            if self._waiting and not parcel.essential:
                self._make_way()
        elif self._delivery == "buffered" and not parcel.essential and self._overflows(parcel):
            tally.shed += 1
            return
        self._waiting.append(parcel)
        self._queued_bytes += parcel.size
        before, self._offered_at = self._offered_at, time.monotonic()
        # A batch of large copies would not fit in the cache, which costs more than it saves.
        in_flood = self._offered_at - before < FLOOD_GAP_S and parcel.copied < WINDOW_BYTES
        self._streak = self._streak + 1 if in_flood else 0
        if goes_first:
            self._next_batch()  # Which puts it in flight.
        self._flush()

    def hear(self, reader: bytes, reply: bytes) -> None:
        in_flight = self._in_flight
        if reply.isdigit():
            acknowledged = int(reply)
            # The end is kept until the reader is gone, in case that reader is restarted first.
            while in_flight and in_flight[0].seq <= acknowledged and in_flight[0].mark != "end":
                size = in_flight.popleft().size
                self._left_at.popleft()
                self._queued_bytes -= size
                self._flying_bytes -= size
        elif not reply and self._is_current(reader):
            self._reader = reader
            self._waiting.extendleft(reversed(in_flight))
            self._land()
        self._flush()

    def forget(self) -> None:
        """Frees what is queued for a reader that is gone."""
        self._waiting.clear()
        self._land()
        self._queued_bytes = self.tally.depth = 0
        self.is_stalled = False

    def _land(self) -> None:
        self._in_flight.clear()
        self._left_at.clear()
        self._flying_bytes = 0

    def _make_way(self) -> None:
        """Past `keep` it is no pause: until the reader is idle, a queue would only add delay."""
        droppable = [waiting for waiting in self._waiting if not waiting.essential]
        self._is_outrun |= len(droppable) >= self._keep
        if self._is_outrun:
            self._waiting = deque(waiting for waiting in self._waiting if waiting.essential)
            self._queued_bytes -= sum(parcel.size for parcel in droppable)
            self.tally.shed += len(droppable)

    def _overflows(self, parcel: Parcel) -> bool:
        return self._queued_bytes > 0 and self._queued_bytes + parcel.size > BUFFER_BYTES

    def _is_current(self, reader: bytes) -> bool:
        # A busy sender may hear a dead reader's announcement after its successor's.
        pid = self.tally.reader_pid
        return not pid or reader.endswith(b"#%d" % pid)

    def _has_credit(self) -> bool:
        flying = len(self._in_flight)
        if self._delivery == "latest":
            return flying == 0
        if flying < 2 or self._flying_bytes < WINDOW_BYTES:
            return flying < WINDOW_MESSAGES
        is_quick = time.monotonic() - self._left_at[0] < ROUND_TRIP_S
        return is_quick and flying < 2 * LARGE_BATCH and self._flying_bytes < 2 * BATCH_BYTES

    def _is_due(self) -> bool:
        """What is held back always has an answer coming, which sends it."""
        if self._streak < FLOOD or not self._in_flight:
            return True
        size = self._queued_bytes - self._flying_bytes
        most = BATCH if size < INLINE_BYTES else LARGE_BATCH
        return len(self._waiting) >= most or size >= BATCH_BYTES

    def _flush(self) -> None:
        waiting = self._waiting
        while self._reader and waiting and self._is_due() and (batch := self._next_batch()):
            self._send(batch)
        self.is_stalled = bool(waiting) and not (self._reader and self._has_credit())
        self.tally.depth = len(waiting) + len(self._in_flight)

    def _send(self, data: bytes) -> None:
        self._router.send(self._reader, MORE)
        self._router.send(data)

    def _next_batch(self) -> bytes:
        waiting, batch, size, now = self._waiting, [], 0, time.monotonic()
        while waiting and (waiting[0].mark or self._has_credit()):
            parcel = waiting.popleft()
            batch.append(parcel.data)
            if parcel.mark != "step":
                self._in_flight.append(parcel)
                self._left_at.append(now)
                self._flying_bytes += parcel.size
            size += len(parcel.data)
            if len(batch) == BATCH or size >= INLINE_BYTES:
                break
        return b"".join(batch)


class Inlet:
    """The reader's end of one link."""

    def __init__(self, context: zmq.Context[Socket], name: bytes, tally: Tally) -> None:
        self.tally = tally
        self.arrived: deque[tuple[Header, list[bytes]]] = deque()
        self._owes_answer = False
        self._answer_by = 0.0
        self.socket = new_dealer(context)
        tally.reader_pid = os.getpid()
        self.socket.routing_id = b"%b#%d" % (name, tally.reader_pid)
        self.socket.probe_router = 1

    def receive(self) -> None:
        has_more = True  # It usually has, and to ask first would delay the message.
        while has_more:
            try:
                for frames in islice(unbundle(self.socket.recv(NO_WAIT)), BATCH):
                    self.arrived.append((Header.read(frames.pop(0)), frames))
            except zmq.Again:
                return
            except (ValueError, IndexError):
                pass  # With no header a message has no number. If it had one, the gap shows.
            has_more = _is_readable(self.socket)

    def settle(self, header: Header) -> None:
        """After taking an arrival: answers, unless it has only just done so and more is at hand."""
        self._owes_answer |= not header.mark
        if self._owes_answer and (not self.arrived or time.monotonic() >= self._answer_by):
            self.acknowledge()

    def acknowledge(self) -> None:
        self._owes_answer, self._answer_by = False, time.monotonic() + ANSWER_EVERY_S
        try:
            self.socket.send(b"%d" % self.tally.position, NO_WAIT)
        except zmq.Again:
            return  # With no sender there is nobody to tell, and its successor starts afresh.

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
