"""What a node's author writes against."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, JsonValue

from dermaflow.protocols import Command, Failure, Message, Origin, Record
from dermaflow.protocols.disk import replace_whole
from dermaflow.protocols.explained import Explained
from dermaflow.runtime.ports import Input, Join, Output, Port
from dermaflow.runtime.run import Run as Run

if TYPE_CHECKING:
    from dermaflow.protocols.links import Socket

P = TypeVar("P", bound=Port)
R = TypeVar("R", bound=Record)


class Settings(Explained):
    """A node's settings. The docstring under each field is its help in `dermaflow nodes`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threads: int = Field(1, ge=1, le=256)
    """Threads that numerical libraries may use in this node's process."""
    timeout_s: float = Field(10, gt=0)
    """A live node that spends longer on one message is taken for hung, and restarted."""


class SettingError(ValueError):
    """A node cannot work with one of its settings, so restarting it would not help."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem


@dataclass(frozen=True)
class Feed:
    """One output that is wired to an input, as `Node.check` sees it."""

    node: type["Node"]
    config: Any
    port: str
    kind: type[Message]


class Host(Protocol):
    """What runs a node: its own process in a graph, or a `Harness` in a test."""

    name: str
    restarts: int
    run: Run
    sender: str
    number: int
    """That of the message in hand, among all that `sender` has sent in this run."""
    senders: dict[str, str]
    """Each output that feeds the node, and the name of its kind of message."""

    def is_wired(self, port: str) -> bool: ...
    def borrow(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]: ...
    def send(self, port: str, message: Message) -> None: ...
    def skip(self, port: str, count: int) -> None:
        """Tells a port's readers that `count` messages were lost before they got this far."""

    def sleep(self, seconds: float) -> None: ...
    def sleep_until(self, condition: Callable[[], bool]) -> None: ...
    def watch(self, socket: "Socket", on_readable: Callable[[], object]) -> None:
        """Adds a socket of the node's own to those that are served between messages."""

    def mark_troubled(self, troubled: bool) -> None: ...
    def heartbeats(self) -> dict[str, int]:
        """For each node that has not finished, a count that rises while it is able to work."""

    def describe(self, facts: Mapping[str, JsonValue]) -> None: ...
    def expect(self, count: int) -> None: ...
    def call_soon(self, work: Callable[[], None]) -> None: ...


class Node:
    """One step of a graph: declare `Config` and ports, and write an `on_<input>` for each input.

    `check` imports every node's module, so import heavy libraries in `start`, not at the top.
    """

    class Config(Settings):
        pass

    config: Any
    """The node's `Config`. Annotate it again in a subclass to have it type-checked."""
    simulated: ClassVar[bool] = False
    live_only: ClassVar[bool] = False
    """True for a node that deals with the outside: a device, a person, a store or a server.

    `replay` and `analyze` leave it out, and a session stands in for what it sent.
    """
    runs_code: ClassVar[bool] = False
    """True if its settings name code to run, which a graph stored in a session may not do."""
    tries: ClassVar[int] = 1
    """How often a message is begun if the process dies with it in hand.

    A capture or command gets at least two.
    """

    def __init__(self, config: Settings, host: Host) -> None:
        self.config = config
        self.host = host
        self.log = logging.getLogger(f"dermaflow.{host.name}")
        self._seq = -1
        self._trouble: str | None = None

    @classmethod
    def check(cls, config: Any, feeds: Mapping[str, list[Feed]]) -> None:
        """Raises `SettingError` for what can be seen to be wrong before any process starts."""

    @classmethod
    def writes_to(cls, config: Any, out: Path) -> Path | None:
        """The file or folder that the node fills, if any. `out` is the run's --out folder."""
        return None

    @classmethod
    def listens_on(cls, config: Any) -> tuple[str, int] | None:
        """The address and TCP port that the node serves, if any."""
        return None

    def start(self) -> None:
        """Opens devices and loads models. No message arrives before this returns."""

    def tick(self) -> None:
        """Called a few times a second, between messages."""

    def stop(self) -> None:
        """Called once after the last message. It may still send."""

    def on_failure(self, failure: Failure) -> None:
        """Called in place of a handler when a message could not be made, here or upstream."""
        for port, kind in self.outputs(self.config).items():
            if not issubclass(kind, Command):
                self.host.send(port, failure)

    def on_gap(self, count: int) -> None:
        """Called when `count` messages from `sender` never arrived."""

    def origin(self, file: Path | None = None) -> Origin:
        """The origin of a capture or command made now."""
        self._seq += 1
        return Origin(
            source=self.host.name,
            restarts=self.host.restarts,
            seq=self._seq,
            time_ns=self.host.run.now_ns(),
            simulated=self.simulated,
            file=printable(file) if file else None,
        )

    def call_soon(self, work: Callable[[], None]) -> None:
        """Has `work` done between messages. Other threads may call only this method."""
        self.host.call_soon(work)

    def remember(self, state: Record) -> None:
        """Keeps a small state, without arrays, for `recall` after a restart in the same run."""
        if path := self.__memory(type(state)):
            replace_whole(path, state.model_dump_json().encode(), durable=False)

    def recall(self, kind: type[R]) -> R | None:
        if (path := self.__memory(kind)) and path.exists():
            return kind.model_validate_json(path.read_bytes())
        return None

    def __memory(self, kind: type[Record]) -> Path | None:
        """By kind too, since a swap may put a node of another type under this name."""
        folder = self.host.run.folder
        return folder and folder / f"memory-{self.host.name}.{kind.__name__}.json"

    def set_trouble(self, trouble: str | None) -> None:
        """Shows in the status, the metrics and /readyz that the node cannot do its work."""
        if trouble != self._trouble:
            if trouble:
                self.log.warning("%s", trouble)
            else:
                self.log.warning("over: %s", self._trouble)
            self._trouble = trouble
            self.host.mark_troubled(trouble is not None)

    def describe(self, **facts: JsonValue) -> None:
        """Puts facts on record with the run: a device's real settings, a model's hash."""
        self.host.describe(facts)

    @property
    def sender(self) -> str:
        """The output, as `node.port`, that the message in hand came from."""
        return self.host.sender

    @classmethod
    def inputs(cls) -> dict[str, Input]:
        return cls.ports(Input)

    @classmethod
    def joins(cls) -> dict[str, Join]:
        return cls.ports(Join)

    @classmethod
    def outputs(cls, config: Any) -> dict[str, type[Message]]:
        return {name: port.kind for name, port in cls.ports(Output).items()}

    @classmethod
    def ports(cls, kind: type[P]) -> dict[str, P]:
        members = {name: port for base in cls.__mro__[::-1] for name, port in vars(base).items()}
        return {port.name: port for port in members.values() if isinstance(port, kind)}


def printable(path: Path | str) -> str:
    """A file's name as text that JSON can hold, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


class Source(Node):
    """A node that brings data in. Its stream ends when `acquire` returns.

    On shutdown `sleep`, `pace` and `send` unwind `acquire`, so `with` blocks are all the
    cleaning up that a source needs. One of them must be called every `timeout_s`.
    """

    live_only = True
    follows: ClassVar[bool] = False
    """True if it brings back what other sources gave rise to, and so stops shortly after them."""

    def acquire(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no acquire method")

    def fail(self, origin: Origin, error: Exception) -> None:
        """Reports one capture as unreadable. The stream goes on."""
        modalities = {kind.modality for kind in self.outputs(self.config).values()}
        modality = modalities.pop() if len(modalities) == 1 else None
        reason = printable(str(error))
        self.on_failure(
            Failure(origin=origin, node=self.host.name, reason=reason, failed_modality=modality)
        )

    def expect(self, count: int) -> None:
        """Tells the progress bar that about `count` more messages will follow."""
        self.host.expect(count)

    def sleep(self, seconds: float) -> None:
        """Waits, while serving links and control ports."""
        self.host.sleep(seconds)

    def pace(self, fps: float) -> Iterator[None]:
        """Yields `fps` times a second for ever, with no drift and no burst after a delay."""
        due = time.monotonic()
        while True:
            yield
            due = max(due + 1 / fps, time.monotonic() - 1 / fps)
            self.sleep(due - time.monotonic())
