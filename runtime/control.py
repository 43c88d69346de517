"""How `swap` and `tap` reach a running graph: a socket in its private folder, speaking JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import psutil
import zmq

from dermaflow.protocols import Record
from dermaflow.runtime.run_folder import PREFIX, base_folder

MOST_REQUEST_BYTES = 64 << 10


class Request(Record):
    verb: Literal["swap", "tap"]
    name: str | None = None
    """The node to swap even if nothing about it has changed, or the output to tap."""
    profiles: tuple[str, ...] = ()
    assignments: tuple[str, ...] = ()
    folder: Path = Path()
    """What relative paths start from."""


class Reply(Record):
    status: int = 0
    """As a command's exit status."""
    text: str


class Desk:
    """The supervisor's end. It takes one request at a time."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self._answer_due = False

    def request(self) -> Request | None:
        if self._answer_due or not self._socket.poll(0):
            return None
        self._answer_due = True
        try:
            return Request.model_validate_json(self._socket.recv_multipart()[0])
        except ValueError:
            self.reply(Reply(status=2, text="the graph is run by another version of dermaflow"))
            return None

    def reply(self, reply: Reply) -> None:
        self._socket.send(reply.model_dump_json().encode())
        self._answer_due = False


@contextmanager
def open_desk(folder: Path) -> Iterator[Desk]:
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.linger, socket.maxmsgsize = 100, MOST_REQUEST_BYTES
        socket.bind(f"ipc://{folder}/control-{psutil.Process().pid}")
        yield Desk(socket)


def ask(request: Request, pid: int | None) -> Reply:
    """Sends `request` to the graph that process `pid` runs, or to the only one running."""
    if len(text := request.model_dump_json().encode()) > MOST_REQUEST_BYTES:
        raise ValueError(
            f"a request may have {MOST_REQUEST_BYTES >> 10} KiB at most: use a profile"
        )
    sockets = {
        int(path.name.removeprefix("control-")): path
        for path in base_folder().glob(f"{PREFIX}*/control-*")
    }
    running = [each for each in sockets if psutil.pid_exists(each) and pid in (None, each)]
    if not running:
        raise ValueError("no graph of yours is running" + (f" as process {pid}" if pid else ""))
    if len(running) > 1:
        raise ValueError(f"several graphs are running: choose with --pid from {running}")
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(f"ipc://{sockets[running[0]]}")
        socket.send(text)
        while not socket.poll(500):
            if not (sockets[running[0]].exists() and psutil.pid_exists(running[0])):
                return Reply(status=1, text="the graph stopped before it answered")
        return Reply.model_validate_json(socket.recv())
