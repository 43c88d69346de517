"""Hands a node its messages, and keeps the count of them in a way that a kill cannot upset."""

import time
import traceback

from dermaflow.protocols import Failure, Message
from dermaflow.protocols.parcels import Header, unpack
from dermaflow.protocols.pool import Pool
from dermaflow.runtime.board import Vitals
from dermaflow.runtime.dispatch import Dispatcher
from dermaflow.runtime.node import Node, Source
from dermaflow.runtime.wiring import Feeder

ESSENTIAL_TRIES = 2


class Intake:
    def __init__(self, node: Node, pool: Pool, vitals: Vitals) -> None:
        self._node = node
        self._pool = pool
        self._vitals = vitals
        self._dispatcher = Dispatcher(node)
        self.busy = False
        """Whether a handler is running."""

    def take(self, feeder: Feeder) -> bool:
        """Deals with the next arrival on a link. False if that has ended a step, or the stream."""
        inlet, tally = feeder.inlet, feeder.inlet.tally
        self._node.host.sender = feeder.link.stream
        if not inlet.arrived:  # The supervisor has given up on the sender.
            inlet.arrived.append((Header(seq=tally.sent, mark="end"), []))
        header, frames = inlet.arrived.popleft()
        if header.mark == "end":
            self._miss(feeder, header.seq - tally.position)
            inlet.close()
        if header.mark:
            inlet.settle(header)
            return False
        # After a restart the sender repeats what it had no answer to.
        if (skipped := header.seq - tally.position - 1) >= 0:
            self._miss(feeder, skipped)
            self._node.host.number = header.seq
            if tally.in_hand != header.seq:
                tally.attempts = 0
                tally.in_hand = header.seq
            message = self._open(feeder, header, frames)
            if message is not None and self._handle(feeder, message):
                tally.received += 1
            else:
                self._miss(feeder, 1)
            # Let go first, so that the sender can fill the same slot again while it is in cache.
            del message
            self._pool.collect()
        inlet.settle(header)
        return not header.ends_step

    def _open(self, feeder: Feeder, header: Header, frames: list[bytes]) -> Message | None:
        try:
            return unpack(header, frames, self._pool, feeder.sender)
        except (ValueError, OSError):
            self._node.log.critical("dropped an invalid message from %s", feeder.link.stream)
            return None

    def _miss(self, feeder: Feeder, count: int) -> None:
        if count > 0:
            self._node.on_gap(count)
            feeder.inlet.tally.missed += count

    def _handle(self, feeder: Feeder, message: Message) -> bool:
        """False if even the report of the message has been the death of the node."""
        node, tally = self._node, feeder.inlet.tally
        tries = max(node.tries, ESSENTIAL_TRIES if message.essential else 1)
        if tally.attempts > tries:
            node.log.critical("a message of %s was lost without a report", feeder.link.stream)
            return False
        tally.attempts += 1
        began, unmatched = time.perf_counter(), self._dispatcher.unmatched
        self.busy = True
        if tally.attempts > tries:
            self._fail(message, f"skipped: {node.host.name} stopped while working on it")
        else:
            try:
                self._dispatcher.deliver(feeder.link.input, message)
            except Exception as error:
                self._report(message, error)
        self.busy = False
        self._vitals.unmatched += self._dispatcher.unmatched - unmatched
        if not isinstance(node, Source):
            self._vitals.count(began)
        return True

    def _report(self, message: Message, error: Exception) -> None:
        # The reason may name a patient or a file, so it goes to the results and not to the log.
        log, kind = self._node.log, type(error).__name__
        if isinstance(error, ValueError | OSError):
            log.warning("could not handle a frame (%s)", kind)
            self._fail(message, str(error))
        else:
            calls = traceback.extract_tb(error.__traceback__)
            where = "".join(calls.format())
            log.error("%scould not handle a frame (%s from `%s`)", where, kind, calls[-1].line)
            self._fail(message, f"{self._node.host.name} failed: {error!r}")

    def _fail(self, message: Message, reason: str) -> None:
        self._vitals.errors += 1
        failure = Failure(
            origin=message.origin,
            node=self._node.host.name,
            reason=reason,
            failed_modality=message.modality,
        )
        self._node.on_failure(failure)
