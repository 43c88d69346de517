"""Runs one node inside a test, with no processes or sockets."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from dermaflow.protocols import Message, wire
from dermaflow.runtime.dispatch import Dispatcher, Stop
from dermaflow.runtime.node import Node, Run, Source

if TYPE_CHECKING:
    from dermaflow.protocols.links import Socket


class Harness:
    """Hosts a node, and keeps what it sends in `sent`, by port.

    with Harness(Mirror, vertical=True) as harness:
        harness.feed("frames", frame)
    [mirrored] = harness.sent["out"]

    Messages cross the wire format both ways, so arrays are read-only, as they are in a graph.
    An exception in a handler is raised to the test.
    """

    def __init__(self, node: type[Node], /, run: Run | None = None, **settings: Any) -> None:
        self.name = node.__name__.lower()
        self.restarts = 0
        self.run = run or Run(out=Path())
        self.sender, self.number = "", 0
        self.senders: dict[str, str] = {}
        self.sent: dict[str, list[Any]] = defaultdict(list)
        self.facts: dict[str, JsonValue] = {}
        self.node = node(node.Config(**settings), self)
        self._dispatcher = Dispatcher(self.node)
        self.troubled = False
        self._watched: dict[Socket, Callable[[], object]] = {}
        self._count_left = float("inf")
        self._deadline = float("inf")

    def __enter__(self) -> Self:
        self.node.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.node.stop()

    def feed(self, port: str, message: Message, sender: str = "test.out") -> None:
        self.sender, self.number = sender, self.number + 1
        self._dispatcher.deliver(port, _over_the_wire(message))

    def acquire(self, count: int | None = None, seconds: float = 30) -> dict[str, list[Any]]:
        """Runs a source until it ends, has sent `count` messages, or `seconds` have passed."""
        if not isinstance(self.node, Source):
            raise TypeError(f"{type(self.node).__name__} is not a source")
        self._count_left = count or float("inf")
        self._deadline = time.monotonic() + seconds
        with suppress(Stop):
            self.node.acquire()
        self._count_left = self._deadline = float("inf")
        return self.sent

    # What follows is the node's side: see `Host`.

    def is_wired(self, port: str) -> bool:
        return True

    def borrow(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.empty(shape, dtype)

    def send(self, port: str, message: Message) -> None:
        self.sent[port].append(_over_the_wire(message))
        self._count_left -= 1
        if self._count_left <= 0:
            raise Stop

    def skip(self, port: str, count: int) -> None:
        pass

    def watch(self, socket: "Socket", on_readable: Callable[[], object]) -> None:
        self._watched[socket] = on_readable

    def heartbeats(self) -> dict[str, int]:
        return {}

    def mark_troubled(self, troubled: bool) -> None:
        self.troubled = troubled

    def sleep_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.sleep(0.01)

    def sleep(self, seconds: float) -> None:
        if time.monotonic() > self._deadline:
            raise Stop
        time.sleep(max(seconds, 0))
        for socket, on_readable in self._watched.items():
            if socket.poll(0):
                on_readable()

    def describe(self, facts: Mapping[str, JsonValue]) -> None:
        self.facts.update(facts)

    def call_soon(self, work: Callable[[], None]) -> None:
        work()

    def expect(self, count: int) -> None:
        pass


def _over_the_wire(message: Message) -> Message:
    text, arrays = wire.split(message)
    copies = [np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape) for array in arrays]
    return wire.combine(type(message).__name__, text, copies)
