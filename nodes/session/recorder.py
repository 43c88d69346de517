import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from dermaflow.clinic.encoding import as_delivered
from dermaflow.protocols import Failure, Message, Record
from dermaflow.protocols.disk import make_folder
from dermaflow.protocols.messages import Event
from dermaflow.runtime import Input, Node, SettingError, Settings
from dermaflow.runtime.journal import Journal

if TYPE_CHECKING:
    from dermaflow.protocols.session import SessionWriter


class Noted(Record):
    position: int = 0
    """How much of the run's journal is in the session already."""


class Recorder(Node):
    """Writes its inputs to a session, with the graph, the devices' settings and every loss."""

    live_only = True
    tries = 4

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
        from dermaflow.clinic.backlog import Backlog

        run, name = self.host.run, self.host.name
        try:
            self._session = self._open_session()
        except OSError as error:
            if self.host.restarts:
                raise
            raise SettingError("path", str(error)) from error
        self._backlog = Backlog(run.folder and run.folder / f"held-{name}", name, run.now_ns)
        self._noted = self.recall(Noted) or Noted()
        self._journal = Journal(run.journal, self._noted.position) if run.journal else None
        self._problem: str | None = None
        """Why frames are not being written. Each tick tries afresh."""
        self.tick()

    def on_streams(self, message: Message) -> None:
        from dermaflow.clinic.backlog import must_be_kept

        if must_be_kept(message):
            self._backlog.hold(self.sender, message)
            with self._minding_the_disk():
                self._backlog.write_messages(self._write)
            return
        if not self._problem:
            with self._minding_the_disk():
                self._write(self.sender, message)
        if self._problem:
            self._backlog.miss(self.sender, 1)
            self.log.critical("%s, so frames are NOT being recorded", self._problem)

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self.log.critical("a message of %s could not be recorded", self.sender)
            self.on_gap(1)
        else:
            self.on_streams(failure)

    def on_gap(self, count: int) -> None:
        self._backlog.miss(self.sender, count)
        with self._minding_the_disk():
            self._backlog.write_events(self._session.note)

    def tick(self) -> None:
        self.set_trouble(self._problem)
        self._problem = None
        news = self._journal.news() if self._journal else []
        self._backlog.remark(filter(_is_for_the_record, news))
        with self._minding_the_disk():
            self._backlog.write_events(self._session.note)
            if self._journal and self._journal.position != self._noted.position:
                self._noted = Noted(position=self._journal.position)
                self.remember(self._noted)
        with self._minding_the_disk():
            self._backlog.write_messages(self._write)
            if shutil.disk_usage(self.config.path.parent).free < self.config.reserve_gb * 1e9:
                self._problem = "the disk is nearly full"

    def stop(self) -> None:
        self.tick()
        if self._backlog:
            self.log.critical("%d captures and commands were NOT recorded", len(self._backlog))
        try:
            self._session.close(self._backlog.give_up())
        except OSError as error:
            self.log.critical("the session could not be closed: %s", error.strerror)

    def _open_session(self) -> "SessionWriter":
        """After a restart, the same one again."""
        from dermaflow.protocols.session import Session, SessionWriter
        from dermaflow.protocols.session.layout import Manifest

        run, path = self.host.run, self.config.path
        manifest = Manifest(
            id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{path}#{run.epoch_ns}")),
            streams=self.host.senders,
            graph=run.graph,
        )
        make_folder(path.parent)
        resume, written, rows = False, set(), 0
        if self.host.restarts and path.exists():
            with Session(path) as earlier:
                resume, written = earlier.manifest.id == manifest.id, earlier.last_rows()
                rows = sum(len(part.rows) for part in earlier.parts)
        part_bytes = round(self.config.part_gb * 1e9)
        return SessionWriter(
            path, manifest, resume=resume, part_bytes=part_bytes, written=written, rows=rows
        )

    def _write(self, stream: str, message: Message) -> None:
        self._session.write(stream, as_delivered(message))

    @contextmanager
    def _minding_the_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problem = f"no more can be written ({error.strerror})"


def _is_for_the_record(event: Event) -> bool:
    return event.kind != "info"  # Those are for the terminal: one holds the token.
