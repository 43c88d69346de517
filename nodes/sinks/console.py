import errno
import secrets
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr

from dermaflow.clinic.peer import Peer
from dermaflow.clinic.timeline import Timeline
from dermaflow.console import listening
from dermaflow.console.bedside import Bedside, Refusal
from dermaflow.console.server import Server
from dermaflow.console.station import Station
from dermaflow.models.card import SHIPPED, Card
from dermaflow.protocols import (
    BMode,
    Command,
    Detection,
    ExamState,
    Failure,
    Frame,
    Message,
    Record,
    SetMode,
    Sonogram,
    Verdict,
)
from dermaflow.protocols.exams import Amendment, ExamCommand, LiveReading, StoreState
from dermaflow.runtime import Feed, Input, Node, Output, SettingError, Settings
from dermaflow.runtime.journal import Journal
from dermaflow.runtime.ports import Sender

WATCHERS = {"camera.watch": "frames", "ultrasound.watch": "images"}


class Memory(Record):
    """What lets an open page carry on after this node restarts."""

    token: str
    port: int
    timeline: Timeline = Timeline()
    state: ExamState | None = None


class Console(Node):
    """Serves the bedside console: the live view, the exam, and the review of past exams."""

    live_only = True

    class Config(Settings):
        host: str = Field("127.0.0.1", min_length=1)
        """The address to listen on. Any but loopback needs `certificate` and `key`."""
        port: int | None = Field(None, ge=0, le=65535)
        """Unset: 8470, or a free port if that is taken. 0: any free port."""
        certificate: Path | None = None
        """A TLS certificate chain, in PEM."""
        key: Path | None = None
        """Its private key, in PEM without a passphrase. Unset: it is in the certificate's file."""
        names: tuple[str, ...] = ()
        """Host names by which browsers reach this machine. Its own addresses always work."""
        token: SecretStr | None = Field(None, min_length=16)
        """A fixed token, so that a tablet can keep a bookmark. Unset: a new one for each run."""
        worklist: Peer | None = None
        """A DICOM worklist to pick patients from: host, port, called_ae, calling_ae."""
        models: tuple[Path, ...] = ()
        """Folders from `dermaflow train` that a past exam may be run again with."""

    config: Config

    frames = Input(Frame, optional=True)
    detections = Input(Detection, optional=True)
    images = Input(BMode, optional=True)
    sonograms = Input(Sonogram, optional=True)
    readings = Input(LiveReading, optional=True)
    verdicts = Input(Verdict, delivery="buffered", optional=True)
    exam = Input(ExamState, delivery="buffered")
    store = Input(StoreState, delivery="buffered")
    commands = Output(ExamCommand)
    modes = Output(SetMode)
    amendments = Output(Amendment)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        if config.certificate:
            _check_certificate(config.certificate, config.key)
        elif config.key:
            raise SettingError("key", "is of no use without `certificate`")
        elif not listening.is_loopback(config.host):
            problem = "is not loopback, so it needs TLS: set `certificate` and `key`"
            raise SettingError("host", f"{config.host} {problem}")
        for folder in config.models:
            try:
                Card.read(folder.expanduser())
            except (OSError, ValueError) as error:
                raise SettingError("models", str(error)) from error

    @classmethod
    def listens_on(cls, config: Config) -> tuple[str, int]:
        return config.host, listening.DEFAULT_PORT if config.port is None else config.port

    def start(self) -> None:
        memory = self.recall(Memory)
        door = self._open_door(memory)
        self._memory = memory or Memory(token=door.token, port=door.port)
        self.remember(self._memory)
        self._bedside = Bedside(self._feeders(), self.host.run.now_ns)
        nodes = self.host.run.graph.get("nodes", {}).items()
        self._bedside.health.watched = {
            name: WATCHERS[node["type"]] for name, node in nodes if node["type"] in WATCHERS
        }
        self._bedside.timeline = self._memory.timeline
        if self._memory.state:
            self._bedside.see_exam(self._memory.state)
        models = {"Shipped model": SHIPPED} | {str(m): m.expanduser() for m in self.config.models}
        station = Station(self._bedside, self._send, self._modes(), models, self.config.worklist)
        self._news = Journal(self.host.run.journal).news if self.host.run.journal else list
        self._server = Server(door, station)
        self._server.start()
        self.address = door.address
        self.log.info("open %s", door.address)

    def on_frames(self, frame: Frame) -> None:
        self._bedside.see_picture(frame)

    def on_images(self, image: BMode) -> None:
        self._bedside.see_picture(image)

    def on_detections(self, finding: Detection) -> None:
        self._bedside.see_finding(finding)

    def on_sonograms(self, finding: Sonogram) -> None:
        self._bedside.see_finding(finding)

    def on_readings(self, reading: LiveReading) -> None:
        self._bedside.see_reading(reading)

    def on_verdicts(self, verdict: Verdict) -> None:
        self._bedside.see_verdict(verdict)

    def on_exam(self, state: ExamState) -> None:
        self._bedside.see_exam(state)
        news = {"state": state, "timeline": self._bedside.timeline}
        self.remember(self._memory.model_copy(update=news))

    def on_store(self, state: StoreState) -> None:
        self._bedside.see_store(state)

    def on_failure(self, failure: Failure) -> None:
        self._bedside.health.failure = failure

    def tick(self) -> None:
        if not self._server.is_alive():
            raise OSError("the web server has stopped")
        self._bedside.health.count_beats(self.host.heartbeats(), self.host.run.now_ns())
        for event in self._news():
            if event.is_restart:
                self._bedside.health.restart = event

    def stop(self) -> None:
        self._server.close()

    def _open_door(self, memory: Memory | None) -> listening.Door:
        config = self.config
        port = memory.port if memory else self.listens_on(config)[1]
        try:
            socket = listening.listen(config.host, port, or_any_port=not config.port)
        except OSError as error:
            key = "port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
            problem = f"cannot listen on {config.host}:{port}: {error.strerror}"
            raise SettingError(key, problem) from error
        fresh = config.token.get_secret_value() if config.token else secrets.token_urlsafe(16)
        return listening.Door(
            socket,
            memory.token if memory else fresh,
            (*config.names, *listening.names_of(config.host)),
            config.certificate and config.certificate.expanduser(),
            config.key and config.key.expanduser(),
        )

    def _feeders(self) -> dict[str, list[str]]:
        """The inputs that are wired, and the nodes that feed each. No two take the same kind."""
        feeders = defaultdict(list)
        for name, port in self.inputs().items():
            for stream, kind in self.host.senders.items():
                if issubclass(Message.kinds[kind], port.kind):
                    feeders[name].append(stream.partition(".")[0])
        return dict(feeders)

    def _modes(self) -> dict[str, str]:
        """The shipped modes, and any others that the node which renders the view was given."""
        from dermaflow.imaging.save import MODES, modes

        if not self.modes.wired:
            return {}
        nodes = self.host.run.graph.get("nodes", {}).values()
        saves = [node for node in nodes if node["type"] == "dermoscopy.save"]
        own = [m for node in saves for m in (node.get("mode", "save"), *node.get("renderings", ()))]
        return MODES | {name: "" for m in own if (name := modes.resolve(m).name) not in MODES}

    def _send(self, command: Command) -> Refusal:
        refusal: Refusal = Future()
        self.call_soon(partial(self._dispatch, command, refusal))
        return refusal

    def _dispatch(self, command: Command, refusal: Refusal) -> None:
        if not refusal.set_running_or_notify_cancel():
            return None
        ports: list[Sender[Any]] = [self.commands, self.modes, self.amendments]
        port = next(port for port in ports if isinstance(command, port.kind))
        if not port.wired:
            return refusal.set_result(f"Nothing in this graph takes the console's {port.port}.")
        command = command.model_copy(update={"origin": self.origin()})
        if isinstance(command, SetMode):
            refusal.set_result(None)  # The answer is in the frames that follow.
        else:
            self._bedside.expect_answer(command.origin, refusal)
        return port.send(command)


def _check_certificate(certificate: Path, key: Path | None) -> None:
    import ssl

    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate.expanduser(), key and key.expanduser(), password="")
    except ssl.SSLError as error:
        problem = "it and `key` must be a matching pair in PEM, with no passphrase"
        raise SettingError("certificate", problem) from error
    except OSError as error:
        raise SettingError(
            "certificate", f"it or `key` cannot be read: {error.strerror}"
        ) from error
