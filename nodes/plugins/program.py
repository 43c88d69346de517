import ctypes
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import zmq
from pydantic import Field

from dermaflow.protocols import Message
from dermaflow.protocols.parcels import Header, pack_inline, unbundle, unpack_inline
from dermaflow.protocols.wire import MOST_ARRAY_BYTES
from dermaflow.runtime import Feed, Input, Node, SettingError, Settings
from dermaflow.runtime.catalog import unknown

PR_SET_PDEATHSIG = 1


class Program(Node):
    """Runs a program in any language as a node. It needs only ZeroMQ and JSON.

    The program connects a REP socket to DERMAFLOW_ENDPOINT, and answers each message with one
    message, or with an empty frame for none.
    """

    runs_code = True

    class Config(Settings):
        command: tuple[str, ...] = Field(min_length=1)
        """The program and its arguments. No shell is involved."""
        sends: str = "Frame"
        """The kind of message on the output `out`."""
        folder: Path | None = None
        """Where the program is started."""

    config: Config
    messages = Input(Message)

    @classmethod
    def outputs(cls, config: Config) -> dict[str, type[Message]]:
        if config.sends not in Message.kinds:
            raise SettingError("sends", unknown("kind of message", config.sends, Message.kinds))
        return {"out": Message.kinds[config.sends]}

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        name = config.command[0]
        if not shutil.which(name) and not shutil.which((config.folder or Path()) / name):
            raise SettingError("command", f"there is no program {name}")

    def start(self) -> None:
        endpoint = f"ipc://{self.host.run.folder}/program-{os.getpid()}"
        self._socket = zmq.Context().socket(zmq.REQ)
        self._socket.linger, self._socket.maxmsgsize = 0, MOST_ARRAY_BYTES
        self._socket.bind(endpoint)
        self._program = subprocess.Popen(
            self.config.command,
            cwd=self.config.folder,
            env=os.environ | {"DERMAFLOW_ENDPOINT": endpoint},
            stdin=subprocess.PIPE,  # It closes if this process is killed.
            preexec_fn=_tie_to_parent,
        )
        self._await(zmq.POLLOUT)

    def on_messages(self, message: Message) -> None:
        [request] = unbundle(pack_inline(message, message.origin.seq).data)
        self._socket.send_multipart(request)
        self._await(zmq.POLLIN)
        header, *frames = self._socket.recv_multipart()
        if header:
            answer = unpack_inline(Header.read(header), frames)
            if not isinstance(answer, Message.kinds[self.config.sends]):
                raise ValueError(
                    f"the program sent {type(answer).__name__}, not {self.config.sends}"
                )
            self.host.send("out", answer)

    def stop(self) -> None:
        with self._program:
            self._program.kill()
        self._socket.close()

    def _await(self, event: int) -> None:
        while not self._socket.poll(100, event):
            if (status := self._program.poll()) is not None:
                # Not an error in one message: the node is to be restarted, and the program with it.
                raise SystemExit(f"the program exited with status {status}")


def _tie_to_parent() -> None:
    """Ctrl-C stays ignored, as for any node, so that the program can finish its message."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
