"""Replaces nodes of a running graph, and puts the old one back if the new one does not work.

Its steps are generators. The supervisor takes one step each round, and so goes on supervising.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager

from dermaflow.runtime import process
from dermaflow.runtime.catalog import unknown
from dermaflow.runtime.control import Reply, Request, open_desk
from dermaflow.runtime.graph import Graph, NodeSpec
from dermaflow.runtime.member import Member
from dermaflow.runtime.supervisor import Supervisor

START_S = 60.0
PROBATION_S = 5.0
"""A new node stays if it handles its first messages, or is given none, within this time."""
PROBATION_MESSAGES = 3

Rebuild = Callable[[Sequence[Request]], Graph]
"""Reads the graph's files again, and lays the requests' profiles and assignments over them."""


@contextmanager
def attending(supervisor: Supervisor, rebuild: Rebuild) -> Iterator[Callable[[], None]]:
    """Gives a function to call each round, which answers the requests of `swap` and `tap`."""
    swapper = Swapper(supervisor, rebuild)
    with open_desk(supervisor.topology.folder) as desk:

        def serve() -> Generator[None, None, None]:
            while True:
                if (request := desk.request()) is None:
                    yield
                elif request.verb == "swap":
                    desk.reply((yield from swapper.swap(request)))
                else:
                    desk.reply(_where_to_tap(supervisor, request.name or ""))

        with closing(serve()) as steps:
            yield steps.__next__


def _where_to_tap(supervisor: Supervisor, stream: str) -> Reply:
    nodes = supervisor.graph.nodes
    streams = [f"{name}.{port}" for name, spec in nodes.items() for port in spec.outputs]
    if stream not in streams:
        return Reply(status=2, text=unknown("output", stream, streams))
    return Reply(text=supervisor.topology.address(stream.partition(".")[0]))


class Swapper:
    def __init__(self, supervisor: Supervisor, rebuild: Rebuild) -> None:
        self._supervisor = supervisor
        self._rebuild = rebuild
        self._granted: list[Request] = []

    def swap(self, request: Request) -> Generator[None, None, Reply]:
        try:
            graph = self._rebuild([*self._granted, request])
            changed = self._changed(graph, request.name)
        except (ValueError, OSError) as error:
            return Reply(status=2, text=f"{error}\nNothing was changed.")
        before = [member.spec for member in changed]
        for done, member in enumerate(changed):
            name = member.spec.name
            if problem := (yield from self._replace(member, graph.nodes[name])):
                for earlier, old in zip(changed[:done], before, strict=False):
                    yield from self._hand_over(earlier, old)
                    earlier.in_swap = False
                text = f"The new {name} failed, so every node is as it was: {problem}"
                return Reply(status=1, text=text)
        self._granted.append(request)
        for member in changed:
            self._supervisor.note_swap(member, graph)
        lines = [f"{member.spec.name} is now {member.spec.type_name}" for member in changed]
        return Reply(text="\n".join(lines) or "Nothing has changed.")

    def _changed(self, graph: Graph, named: str | None) -> list[Member]:
        running = self._supervisor.graph
        if named is not None and named not in running.nodes:
            raise ValueError(unknown("node", named, running.nodes))
        if graph.nodes.keys() != running.nodes.keys() or _wires(graph) != _wires(running):
            raise ValueError("a swap keeps the nodes and their wiring; for more, restart the graph")
        if not set(graph.message_makers()) <= set(running.message_makers()):
            raise ValueError("the other nodes do not know the new node's kinds of message")
        changed = [
            member
            for member in self._supervisor.members
            if member.spec.name == named or member.spec.differs(graph.nodes[member.spec.name])
        ]
        for member in changed:
            if member.outcome:
                raise ValueError(f"{member.spec.name} has {member.outcome}, and its stream ended")
            if member.spec.cls.live_only and not member.spec.is_source:
                raise ValueError(f"{member.spec.name} has files or ports open: restart the graph")
        return changed

    def _replace(self, member: Member, new: NodeSpec) -> Generator[None, None, str | None]:
        """Returns what went wrong, if anything did."""
        # A device cannot be opened twice, so a source has no rehearsal beside the old one.
        if not new.is_source and (problem := (yield from self._rehearse(member, new))):
            return problem
        old = member.spec
        yield from self._hand_over(member, new)
        if problem := (yield from self._probation(member)):
            yield from self._hand_over(member, old)
        member.in_swap = False
        return problem

    def _rehearse(self, member: Member, new: NodeSpec) -> Generator[None, None, str | None]:
        member.last_words = ""
        trial = process.launch(self._supervisor.plan(new), rehearsal=True)
        try:
            yield from _until(lambda: trial.status is not None, START_S)
            yield  # For its last words to be read.
            return None if trial.status == 0 else member.last_words or "it did not start"
        finally:
            trial.end()

    def _hand_over(self, member: Member, spec: NodeSpec) -> Generator[None, None, None]:
        member.in_swap, member.vitals.relieved = True, 1
        yield from _until(lambda: member.process is None, member.spec.config.timeout_s)
        if member.process:
            member.process.kill()
            yield from _until(lambda: member.process is None, START_S)
        if not member.outcome:
            member.spec, member.last_words, member.vitals.relieved = spec, "", 0
            self._supervisor.relaunch(member)

    def _probation(self, member: Member) -> Generator[None, None, str | None]:
        vitals = member.vitals
        handled, errors = vitals.handled, vitals.errors
        yield from _until(lambda: member.state != "starting", START_S)
        yield from _until(
            lambda: not member.is_up or vitals.handled >= handled + PROBATION_MESSAGES, PROBATION_S
        )
        yield
        tried, failed = vitals.handled - handled, vitals.errors - errors
        if member.outcome or (member.is_up and tried > failed):
            return None
        if member.is_up and not tried and not member.spec.is_source:
            return None
        return member.last_words or ("it sent nothing" if member.is_up else "it stopped")


def _until(condition: Callable[[], bool], timeout_s: float) -> Generator[None, None, None]:
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        yield


def _wires(graph: Graph) -> set[tuple[str, bool]]:
    return {(str(link), link.control) for link in graph.links}
