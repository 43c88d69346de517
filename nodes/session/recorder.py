import shutil
import uuid
from collections import Counter
from pathlib import Path

from pydantic import Field

from dermaflow.clinic.encoding import as_delivered
from dermaflow.protocols import Failure, Message, Record
from dermaflow.protocols.messages import Event
from dermaflow.runtime import Input, Node, SettingError, Settings
from dermaflow.runtime.journal import Journal


class Noted(Record):
    position: int = 0
    """How much of the run's journal is in the session already."""


class Recorder(Node):
    """Writes its inputs to a session, with the graph, the devices' settings and every loss."""

    live_only = True

    class Config(Settings):
        path: Path
        """The session's first file. It must not exist."""
        part_gb: float = Field(4, gt=0)
        """A session goes on in a new file when one reaches this size."""
        reserve_gb: float = Field(1, ge=0)
        """Disk left for commands. Below this, frames are counted as dropped and not written."""
        timeout_s: float = Field(120, gt=0)
        """As for any node, but long: a slow disk is better waited for."""

    config: Config
    streams = Input(Message, delivery="buffered")

    @classmethod
    def writes_to(cls, config: Config, out: Path) -> Path:
        return config.path

    def start(self) -> None:
        from dermaflow.protocols.session import SessionWriter
        from dermaflow.protocols.session.layout import Manifest

        run, path = self.host.run, self.config.path
        manifest = Manifest(
            id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{path}#{run.epoch_ns}")),
            streams=self.host.senders,
            graph=run.graph,
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._session = SessionWriter(
                path,
                manifest,
                resume=self.host.restarts > 0,
                part_bytes=round(self.config.part_gb * 1e9),
            )
        except OSError as error:
            if self.host.restarts:
                raise
            raise SettingError("path", str(error)) from error
        noted = self.recall(Noted) or Noted()
        self._journal = Journal(run.journal, noted.position) if run.journal else None
        self._missed: Counter[str] = Counter()
        self.tick()

    def on_streams(self, message: Message) -> None:
        if self._has_room or message.essential:
            self._session.write(self.sender, as_delivered(message))
        else:
            self._missed[self.sender] += 1
            self.log.critical("the disk is nearly full, so frames are NOT being recorded")

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self.log.critical("a message of %s could not be recorded", self.sender)
            self.on_gap(1)
        else:
            self.on_streams(failure)

    def on_gap(self, count: int) -> None:
        self._note_gap(self.sender, count)

    def tick(self) -> None:
        free = shutil.disk_usage(self.config.path.parent).free
        self._has_room = free > self.config.reserve_gb * 1e9
        while self._missed:
            self._note_gap(*self._missed.popitem())
        if self._journal and (events := self._journal.news()):
            for event in events:
                if event.kind != "info":  # Those are for the terminal: one holds the token.
                    self._session.note(event)
            self.remember(Noted(position=self._journal.position))

    def stop(self) -> None:
        self.tick()
        self._session.close()

    def _note_gap(self, stream: str, count: int) -> None:
        self._session.note(Event.gap(self.host.run.now_ns(), self.host.name, stream, count))
