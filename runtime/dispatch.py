"""Takes a message to the right handler, matching joined inputs by origin on the way."""

from dermaflow.protocols import Failure, Message, Origin
from dermaflow.runtime.node import Node
from dermaflow.runtime.ports import Join

JOIN_DEPTH = 8
"""Messages that one input of a join holds while their partners are on the way."""


class Stop(BaseException):
    """Unwinds a source's `acquire` at shutdown."""


class Matcher:
    """The waiting messages of one join."""

    def __init__(self, join: Join) -> None:
        self.name = join.name
        self.waiting: dict[str, dict[Origin, Message]] = {port.name: {} for port in join.inputs}
        self.unmatched = 0

    def add(self, port: str, message: Message) -> list[Message] | None:
        """Returns one message from each input if `message` completes a set."""
        origin = message.origin
        self.waiting[port][origin] = message
        if all(origin in queue for queue in self.waiting.values()):
            return [self._take(queue, origin) for queue in self.waiting.values()]
        if len(self.waiting[port]) > JOIN_DEPTH:
            self._discard_oldest(self.waiting[port])
        return None

    def _take(self, queue: dict[Origin, Message], origin: Origin) -> Message:
        # Links keep order, so whatever came before a match has lost its partner for good.
        while next(iter(queue)) != origin:
            self._discard_oldest(queue)
        return queue.pop(origin)

    def _discard_oldest(self, queue: dict[Origin, Message]) -> None:
        del queue[next(iter(queue))]
        self.unmatched += 1


class Dispatcher:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._matchers = [Matcher(join) for join in node.joins().values()]
        self._joined = {port: matcher for matcher in self._matchers for port in matcher.waiting}
        self._last_failure: Failure | None = None
        self.unmatched = 0
        """Messages that a join let go because their partners were dropped."""

    def deliver(self, port: str, message: Message) -> None:
        if isinstance(message, Failure):
            # A failure from before a fork arrives on every input of the join.
            if port not in self._joined or message != self._last_failure:
                self._last_failure = message
                self._node.on_failure(message)
        elif matcher := self._joined.get(port):
            matched = matcher.add(port, message)
            self.unmatched = sum(each.unmatched for each in self._matchers)
            if matched:
                getattr(self._node, f"on_{matcher.name}")(*matched)
        else:
            getattr(self._node, f"on_{port}")(message)
