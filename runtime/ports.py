"""The ports that a node declares as class attributes."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dermaflow.protocols import Command, Message
from dermaflow.protocols.messages import Delivery

if TYPE_CHECKING:
    from dermaflow.runtime.node import Host, Node

M = TypeVar("M", bound=Message)


class Port:
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self._attribute = self.name or name, name


@dataclass(eq=False)
class Input(Port):
    """Messages of `kind` arrive at the node's method `on_<name>`.

    `delivery` says what happens when the node falls behind: `latest` keeps only the newest,
    `buffered` keeps everything up to a byte budget, and `lossless` makes the sender wait.
    Several outputs may be wired to one input: each is a link of its own.
    """

    kind: type[Message]
    _: KW_ONLY
    delivery: Delivery = "latest"
    keep: int = 1
    """How many of the newest may wait if `latest`. A few let a quick node ride out a pause."""
    optional: bool = False


class Control(Input):
    """An optional input for commands. It may point upstream, and never drops."""

    def __init__(self, kind: type[Command]) -> None:
        super().__init__(kind, delivery="buffered", optional=True)


class Join(Port):
    """Calls `on_<name>` with one message from each of `inputs`, all of the same origin."""

    def __init__(self, *inputs: Input) -> None:
        self.inputs = inputs


class Output(Port, Generic[M]):
    """On a node, `self.<name>` is a `Sender` of messages of `kind`.

    `name` is for a port that graphs know by the same name as one of the node's inputs. An output
    that only passes on what an optional input brings names it in `needs`: when that input's branch
    is removed from a graph, so is the output's.
    """

    def __init__(self, kind: type[M], *, name: str = "", needs: Input | None = None) -> None:
        self.kind = kind
        self.needs = needs
        self.name = name

    @overload
    def __get__(self, node: None, owner: type) -> Self: ...
    @overload
    def __get__(self, node: "Node", owner: type) -> "Sender[M]": ...
    def __get__(self, node: "Node | None", owner: type) -> "Self | Sender[M]":
        if node is None:
            return self
        sender = vars(node)[self._attribute] = Sender(self.name, self.kind, node.host)
        return sender


@dataclass(slots=True)
class Sender(Generic[M]):
    port: str
    kind: type[M]
    host: "Host"

    @property
    def wired(self) -> bool:
        """Whether any node reads this port. If none does, its messages need not be made."""
        return self.host.is_wired(self.port)

    def borrow(self, shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """An uninitialised array in shared memory: fill it and send it, and nothing is copied."""
        return self.host.borrow(shape, np.dtype(dtype))

    def send(self, message: M) -> None:
        if not isinstance(message, self.kind):
            raise TypeError(
                f"port {self.port} sends {self.kind.__name__}, not {type(message).__name__}"
            )
        self.host.send(self.port, message)
