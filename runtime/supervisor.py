"""Keeps one process alive for each node, until the streams have ended."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from dermaflow.protocols.messages import Event
from dermaflow.protocols.pool import Holds
from dermaflow.runtime import process
from dermaflow.runtime.board import Board
from dermaflow.runtime.child import cause_of
from dermaflow.runtime.draft import GraphError
from dermaflow.runtime.forkserver import STOP_SIGNALS, start_server
from dermaflow.runtime.graph import Graph, NodeSpec
from dermaflow.runtime.journal import REPEAT_AFTER_S, Journal
from dermaflow.runtime.member import SLOW_TIMEOUT_S, Member, State
from dermaflow.runtime.node import Run, Source
from dermaflow.runtime.run_folder import run_folder
from dermaflow.runtime.wiring import Topology
from dermaflow.runtime.worker import Plan

ROUND_S = 0.25
FIRST_BACK_OFF_S = 0.1
MOST_FAILURES = 5
"""Restarts in a row, each after twice the wait of the last, before a node is given up on."""
DRAIN_TIMEOUT_S = 20.0
"""At shutdown: the longest wait without the backlog of messages getting any shorter."""
CLOCK_STEP_S = 2.0


class Supervisor:
    def __init__(self, graph: Graph, out: Path, folder: Path) -> None:
        self.graph = graph
        self.topology = Topology(folder, list(graph.nodes), graph.links)
        self._holds = Holds.create(folder, len(graph.nodes))
        self._board = Board.create(folder, len(graph.nodes), len(graph.links))
        (journal := folder / "journal").touch()
        self._journal = Journal(journal)
        self.run = Run(
            out.absolute(),
            graph.live,
            graph.whole.as_written(),
            folder,
            shift_ns=self._board.clock_shift_ns,
        )
        self.members = [
            Member(number, spec, self._board.vitals[number])
            for number, spec in enumerate(graph.nodes.values())
        ]
        self.links = list(zip(graph.links, self._board.tallies, strict=True))
        self.interruptions = 0
        self.flowing_s = 0.0
        """How long ago every node had started."""
        self._draining_s, self._least_backlog = 0.0, math.inf
        self._refused: list[Member] = []
        self.alarms: list[Event] = []
        self._next_alarm = [0.0] * len(self.links)
        self._lost = [0] * len(self.links)
        self._clock_off_s = 0.0

    @property
    def succeeded(self) -> bool:
        return all(member.state == "finished" for member in self.members) and not self.alarms

    @property
    def errors(self) -> int:
        return sum(member.vitals.errors for member in self.members)

    @property
    def stopping(self) -> bool:
        return self._board.stopping

    def supervise(self, on_round: Callable[[list[Event]], None], duration_s: float | None) -> None:
        """Runs the graph to its end. The first interruption drains it, and a second kills it."""
        for member in self.members:
            self._launch(member)
        last = time.monotonic()
        while any(not member.outcome for member in self.members):
            left_s = duration_s - self.flowing_s if duration_s else ROUND_S
            sentinels = [each for m in self.members if m.process for each in m.process.sentinels]
            wait(sentinels, self._pause_s(left_s))
            # Time in which this process was itself suspended is held against nobody.
            now = time.monotonic()
            elapsed_s, last = min(now - last, 4 * ROUND_S), now
            if self.flowing_s or all(m.state != "starting" for m in self.members):
                self.flowing_s += elapsed_s
            time_is_up = duration_s and self.flowing_s >= duration_s
            if self.interruptions or time_is_up or self._sources_have_ended():
                self._board.stop()
            for member in self.members:
                self._tend(member, elapsed_s)
            self._limit_draining(elapsed_s)
            self._alarm_on_loss()
            self._watch_clock()
            on_round(self._news())
        if self._refused:
            raise GraphError("\n".join(member.last_words for member in self._refused))

    def kill_all(self) -> None:
        for member in self.members:
            self._bury(member)
            member.outcome = member.outcome or "failed"

    def plan(self, spec: NodeSpec) -> Plan:
        return Plan(
            name=spec.name,
            type_name=spec.type_name,
            code=spec.code,
            settings=spec.settings,
            threads=spec.config.threads,
            message_makers=self.graph.message_makers(),
            topology=self.topology,
            run=self.run,
        )

    def relaunch(self, member: Member) -> None:
        self._reclaim(member)
        self._launch(member)

    def note_swap(self, member: Member, graph: Graph) -> None:
        self.run.set_graph(graph.whole.as_written())
        settings = member.spec.config.model_dump(mode="json", exclude_unset=True)
        facts: dict[str, JsonValue] = {"type": member.spec.type_name, "settings": settings}
        self._say(member, "warning", f"swapped: now {member.spec.type_name}", facts)

    def _sources_have_ended(self) -> bool:
        """Whether only sources that follow others are left, with nothing to follow."""
        sources = [(m, m.spec.cls) for m in self.members]
        follows = {m.number: cls.follows for m, cls in sources if issubclass(cls, Source)}
        ended = [self.members[number].outcome for number in follows if not follows[number]]
        return any(follows.values()) and bool(ended) and all(ended)

    def _pause_s(self, left_s: float) -> float:
        if not self.flowing_s or any(m.state == "restarting" or m.in_swap for m in self.members):
            return 0.02
        return left_s if 0 < left_s < ROUND_S else ROUND_S

    def _launch(self, member: Member) -> None:
        member.begin_life()
        member.process = process.launch(self.plan(member.spec))
        member.vitals.pid = member.process.pid

    def _bury(self, member: Member) -> None:
        child, member.process, member.vitals.pid = member.process, None, 0
        if child:
            child.end()

    def _tend(self, member: Member, elapsed_s: float) -> None:
        if member.outcome:
            return
        if member.process is None:
            if time.monotonic() >= member.restart_at and not member.in_swap:
                member.restarts += 1
                self.relaunch(member)
        elif (status := member.process.status) is not None:
            self._bury(member)
            self._after_exit(member, status)
        elif complaint := member.listen(elapsed_s, self.graph.live):
            self._say(member, "warning", complaint)
            member.process.kill()

    def _after_exit(self, member: Member, status: int) -> None:
        # Not status 0, with which a library may end the process in the middle of a stream.
        if member.vitals.finished:
            return self._retire(member, "finished")
        if member.in_swap:
            return None
        if status == process.BAD_SETTING and not member.restarts and not member.vitals.handled:
            self._refused.append(member)
            self._board.stop()
            return self._retire(member, "failed")
        cause = cause_of(status)
        member.count_failure(status)
        if not self.graph.live:
            # Going on would give results that depend on when it died.
            self._say(member, "alarm", f"{cause}, so the results stop short")
            self._board.stop()
        elif member.failures > MOST_FAILURES:
            self._say(member, "alarm", f"{cause}, {member.failures} times in a row: GIVEN UP ON")
        else:
            back_off_s = FIRST_BACK_OFF_S * 2 ** (member.failures - 1)
            text = f"{cause}: restarting it in {back_off_s:g} s"
            self._journal.write(Event.restart(self.run.now_ns(), member.spec.name, text, status))
            member.restart_at = time.monotonic() + back_off_s
            return None
        return self._retire(member, "failed")

    def _reclaim(self, member: Member) -> None:
        self._holds.reclaim(member.number)
        for link, tally in self.links:
            if link.sender == member.spec.name and not tally.reader_gone:
                if tally.last_mortal > tally.position:
                    text = f"stopped before {link.reader} had all its captures and commands"
                    self._say(member, "alarm", text)
                tally.last_mortal = 0

    def _retire(self, member: Member, outcome: State) -> None:
        member.outcome = outcome
        self._reclaim(member)
        for link, tally in self.links:
            tally.reader_gone |= link.reader == member.spec.name
            tally.sender_gone |= link.sender == member.spec.name

    def _limit_draining(self, elapsed_s: float) -> None:
        if not self.stopping:
            return
        self._draining_s += elapsed_s
        backlog = sum(t.sent - t.received - t.dropped for _, t in self.links)
        if backlog < self._least_backlog:
            self._draining_s, self._least_backlog = 0.0, backlog
        too_long = self._draining_s > (DRAIN_TIMEOUT_S if self.graph.live else SLOW_TIMEOUT_S)
        if too_long or self.interruptions > 1:
            for member in self.members:
                if not member.outcome:
                    self._say(member, "alarm", "had not finished, and was killed")
            self.kill_all()
            for member in self.members:
                self._retire(member, member.state)

    def _alarm_on_loss(self) -> None:
        now, over = time.monotonic(), all(member.outcome for member in self.members)
        for number, (link, tally) in enumerate(self.links):
            due = over or now >= self._next_alarm[number]
            keeps_all = link.delivery == "buffered" and not link.control
            if keeps_all and tally.dropped > self._lost[number] and due:
                self._lost[number], self._next_alarm[number] = tally.dropped, now + REPEAT_AFTER_S
                reader = self._member(link.reader)
                text = f"has lost {tally.dropped} messages of {link.stream}"
                text += ", as it cannot keep up" if tally.shed else ""
                self._say(reader, "alarm", text)

    def _watch_clock(self) -> None:
        off_s = (time.time_ns() - self.run.own_ns()) / 1e9
        if abs(off_s - self._clock_off_s) > CLOCK_STEP_S:
            text = f"the system clock was set, and is {off_s:+.0f} s from the run's, which goes on"
            self._clock_off_s = off_s
            self._say(self.members[0], "warning", text)

    def _say(
        self,
        member: Member,
        kind: Literal["warning", "alarm"],
        text: str,
        facts: dict[str, JsonValue] | None = None,
    ) -> None:
        now_ns, node = self.run.now_ns(), member.spec.name
        self._journal.write(
            Event(time_ns=now_ns, node=node, kind=kind, text=text, facts=facts or {})
        )

    def _news(self) -> list[Event]:
        events = self._journal.news()
        for event in events:
            member = self._member(event.node)
            if event.kind == "alarm":
                self.alarms.append(event)
            elif event.kind == "warning" and event.text:
                member.last_words = event.text.splitlines()[-1]
            elif event.kind == "refusal":
                member.last_words = member.spec.fault(str(event.facts["key"]), event.text)
        return [event for event in events if event.kind not in ("facts", "refusal")]

    def _member(self, name: str) -> Member:
        return self.members[self.topology.nodes.index(name)]


@contextmanager
def supervised(graph: Graph, out: Path) -> Iterator[Supervisor]:
    """A supervisor for `graph`. On leaving, no process, socket or shared memory remains."""
    start_server()
    with run_folder() as folder:
        supervisor = Supervisor(graph, out, folder)

        def interrupt(*_: object) -> None:
            supervisor.interruptions += 1

        handlers = {number: signal.signal(number, interrupt) for number in STOP_SIGNALS}
        try:
            yield supervisor
        finally:
            supervisor.kill_all()
            for number, handler in handlers.items():
                signal.signal(number, handler)
