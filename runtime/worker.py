"""Runs one node: feeds it its messages, and is its way to everything outside its process."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from dermaflow.protocols import Failure, Finding, Message
from dermaflow.protocols.links import Socket
from dermaflow.protocols.messages import Event
from dermaflow.runtime.board import STATUSES, Board
from dermaflow.runtime.catalog import find_type
from dermaflow.runtime.dispatch import Stop
from dermaflow.runtime.intake import Intake
from dermaflow.runtime.journal import Journal
from dermaflow.runtime.node import Node, Run, Source
from dermaflow.runtime.wiring import Feeder, Topology, Wiring

TICK_S = 0.25
GLANCE_S = 0.001
"""A node that has work at hand looks at its sockets no more often than this."""
FOLLOW_S = 1.5
"""How long a source that `follows` goes on after the others have been told to stop."""


class Relieved(BaseException):
    """Unwinds a node's work, between messages, when a replacement is to take its place."""


@dataclass(frozen=True)
class Plan:
    """All that a process needs to know to run its node."""

    name: str
    type_name: str
    code: bytes | None
    settings: dict[str, Any]
    threads: int
    message_makers: dict[str, bytes | None]
    topology: Topology
    run: Run

    def load(self) -> type[Node]:
        for maker, code in self.message_makers.items():
            if maker != self.type_name:
                find_type(maker, code)
        return find_type(self.type_name, self.code)


class Worker:
    """The `Host` of a node in a graph."""

    def __init__(self, plan: Plan, board: Board, journal: Journal) -> None:
        self.name = plan.name
        self.run = plan.run
        self.sender, self.number = "", 0
        self._board = board
        self._journal = journal
        self._node_names = plan.topology.nodes
        self._vitals = board.vitals[plan.topology.nodes.index(plan.name)]
        self._wiring = Wiring(plan.name, plan.topology, board.tallies, plan.run.live)
        self.senders = {feeder.link.stream: feeder.link.kind for feeder in self._wiring.feeders}
        self.restarts = self._wiring.pool.life
        cls = plan.load()
        self._node = cls(cls.Config(**plan.settings), self)
        self._intake = Intake(self._node, self._wiring.pool, self._vitals)
        self._data = [feeder for feeder in self._wiring.feeders if not feeder.link.control]
        self._controls = [feeder for feeder in self._wiring.feeders if feeder.link.control]
        self._errands: deque[Callable[[], None]] = deque()
        self._acquiring = False
        self._stopped = False
        self._awake_since = time.perf_counter()
        self._next_tick = self._next_glance = 0.0
        self._stop_at: float | None = None

    def work(self) -> None:
        self._node.start()
        self._vitals.ready = 1
        try:
            # Readiness spreads upstream, so a source starts only when all below it can take work.
            if not self.restarts:
                self._wait_until(lambda: self._wiring.readers_ready)
            self._wiring.connect()
            if isinstance(self._node, Source):
                self._acquire(self._node)
            elif self.run.live:
                self._handle_as_they_come()
            else:
                self._handle_in_steps()
        except Relieved:
            self._stopped = True
            deadline = time.monotonic() + 1
            self._wait_until(lambda: self._wiring.delivered or time.monotonic() > deadline)
            raise
        finally:
            self._stopped = True
            self._node.stop()
        for feeder in self._wiring.feeders:
            feeder.inlet.close()
        self._wiring.end_stream()
        self._wait_until(lambda: self._wiring.delivered)
        self._wiring.close()
        self._vitals.finished = 1

    def _acquire(self, source: Source) -> None:
        self._acquiring = True
        self._awake_since = time.perf_counter()
        with suppress(Stop):
            self.sleep(0)
            source.acquire()
        self._acquiring = False

    def _handle_as_they_come(self) -> None:
        def can_work() -> bool:
            return any(map(Feeder.has_news, self._data)) and self._wiring.can_send()

        while self._open_inputs():
            self._wait_until(can_work)
            for feeder in filter(Feeder.has_news, self._data):
                self._intake.take(feeder)

    def _handle_in_steps(self) -> None:
        """Handles all that one message of the source gave rise to, input by input, then the next.

        The order of events then depends on the data alone, never on which process was quicker.
        """
        feeders = self._open_inputs()
        while feeders:
            for feeder in feeders:
                in_step = True
                while in_step:
                    self._wait_until(feeder.has_news)
                    in_step = self._intake.take(feeder)
            if feeders := self._open_inputs():
                self._wiring.end_step()
                self._after_step()

    def _after_step(self) -> None:
        self._vitals.steps += 1
        while not self._wiring.can_send():
            self._serve(TICK_S)

    def _open_inputs(self) -> list[Feeder]:
        return [feeder for feeder in self._data if not feeder.inlet.tally.reader_gone]

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        self._serve(0)
        while not condition():
            self._serve(TICK_S)

    def _serve(self, wait_s: float) -> None:
        """Does what cannot wait for the node: heartbeat, acknowledgements, commands, ticks."""
        if not wait_s and time.monotonic() < self._next_glance:
            return
        self._vitals.heartbeats += 1
        self._vitals.waiting = wait_s > 0
        self._wiring.exchange(wait_s)
        self._vitals.waiting = 0
        self._next_glance = time.monotonic() + GLANCE_S
        if self._stopped or self._intake.busy:
            return
        if self._vitals.relieved:
            raise Relieved
        while self._errands:
            self._errands.popleft()()
        for feeder in self._controls:
            while feeder.inlet.arrived:
                self._intake.take(feeder)
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + TICK_S * 0.9
            self._wiring.tidy()
            self._node.tick()

    def _must_stop(self) -> bool:
        if not self._board.stopping:
            return False
        if self._stop_at is None:
            follows = isinstance(self._node, Source) and self._node.follows
            self._stop_at = time.monotonic() + FOLLOW_S * follows
        return time.monotonic() >= self._stop_at

    def _wake(self) -> None:
        if self._must_stop():
            raise Stop
        self._awake_since = time.perf_counter()

    # What follows is the node's side: see `Host`.

    def is_wired(self, port: str) -> bool:
        return self._wiring.is_wired(port)

    def borrow(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return self._wiring.pool.borrow(shape, dtype)

    def send(self, port: str, message: Message) -> None:
        acquired = self._acquiring and not self._intake.busy
        self._wiring.send(port, message, ends_step=acquired and not self.run.live)
        if isinstance(message, Finding):
            self._vitals.findings[STATUSES.index(message.status)] += 1
            self._vitals.simulated |= message.origin.simulated
            if self.run.live and not message.origin.subject:
                self._vitals.latency.observe((self.run.now_ns() - message.origin.time_ns) / 1e9)
        if acquired:
            self._vitals.count(self._awake_since)
            self._vitals.errors += isinstance(message, Failure)
            if not self.run.live:
                self._after_step()
            self._serve(0)
            self._wake()

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._serve(0)
        while not self._must_stop() and (left := until - time.monotonic()) > 0.0005:
            self._serve(min(left, TICK_S))
        self._wake()

    def sleep_until(self, condition: Callable[[], bool]) -> None:
        self._wait_until(lambda: self._must_stop() or condition())
        self._wake()

    def skip(self, port: str, count: int) -> None:
        self._wiring.skip(port, count)

    def watch(self, socket: Socket, on_readable: Callable[[], object]) -> None:
        self._wiring.watch(socket, on_readable)

    def heartbeats(self) -> dict[str, int]:
        every = zip(self._node_names, self._board.vitals, strict=True)
        return {name: vitals.heartbeats for name, vitals in every if not vitals.finished}

    def mark_troubled(self, troubled: bool) -> None:
        self._vitals.troubled = troubled

    def describe(self, facts: Mapping[str, JsonValue]) -> None:
        event = Event(time_ns=self.run.now_ns(), node=self.name, kind="facts", facts=dict(facts))
        self._journal.write(event)

    def call_soon(self, work: Callable[[], None]) -> None:
        self._errands.append(work)
        self._wiring.wake()

    def expect(self, count: int) -> None:
        self._vitals.steps_expected = self._vitals.steps + count
