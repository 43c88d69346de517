import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from dermaflow.clinic.exams import Refusal
from dermaflow.clinic.timeline import Timeline
from dermaflow.protocols import Command, Failure, Message, Origin
from dermaflow.protocols.exams import Amendment, ExamState, StoreState
from dermaflow.runtime import Control, Input, Node, Output, SettingError, Settings
from dermaflow.runtime.journal import Journal
from dermaflow.runtime.places import recordings_folder

if TYPE_CHECKING:
    from dermaflow.clinic.filing import ExamFile

AMENDED = "amended.states"
FULL = "Not saved yet: the disk is full. Make room, and keep dermaflow running."


class Keeper(Node):
    """Saves each exam as a session of its own, and carries out changes to past ones.

    Captures, their findings, verdicts and commands are always kept; every other frame and finding
    only while the exam's continuous recording is on.
    """

    live_only = True

    class Config(Settings):
        folder: Path = Field(default_factory=lambda: recordings_folder() / "exams")
        """Where exams are kept."""
        reserve_gb: float = Field(1, ge=0)
        """Disk left for captures. Below this, continuous recording counts frames as dropped."""
        timeout_s: float = Field(120, gt=0)
        """As for any node, but long: a slow disk is better waited for."""

    config: Config
    streams = Input(Message, delivery="buffered")
    commands = Control(Command)
    states = Output(StoreState)

    @classmethod
    def writes_to(cls, config: Config, out: Path) -> Path:
        return config.folder

    def start(self) -> None:
        try:
            self.config.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SettingError("folder", f"cannot be made: {error.strerror}") from error
        self._timeline = self.recall(Timeline) or Timeline()
        self._files: dict[str, ExamFile] = {}
        self._failure: str | None = None
        self._next_report = 0.0
        self._free_bytes = shutil.disk_usage(self.config.folder).free

    def on_streams(self, message: Message) -> None:
        span = self._timeline.at(message.origin)
        if isinstance(message, ExamState):
            if not self._timeline.now.subject:
                self._failure = None  # It was the last exam's.
            self._timeline = self._timeline.after(message)
            self.remember(self._timeline)
            if message.exam and not message.refusal:
                self._keep(message.exam.id, message)
        elif message.origin.subject:
            self._keep(message.origin.subject.exam, message)
        elif span.subject and isinstance(message, Command):
            self._keep(span.subject.exam, message)
        elif span.subject and span.recording:
            if self._is_short_of_disk() or self._file(span.subject.exam).unsaved:
                self._file(span.subject.exam).miss(self.sender, 1)
                self.log.critical("the disk is nearly full, so only captures are being saved")
            else:
                self._keep(span.subject.exam, message)

    def on_commands(self, command: Command) -> None:
        if not isinstance(command, Amendment):
            return self.on_streams(command)
        refusal = None
        try:
            if (active := self._timeline.now.subject) and active.exam == command.exam:
                raise Refusal("End the exam before changing it.")
            self._file(command.exam).amend(command, AMENDED, self.origin())
        except (ValueError, OSError) as error:
            refusal = str(error)
        return self._report(command.exam, command.origin, refusal)

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self._failure = f"Not saved: {failure.reason}"
            self.log.critical("a message of %s could not be saved", self.sender)
            self._report()
        else:
            self.on_streams(failure)

    def on_gap(self, count: int) -> None:
        if (span := self._timeline.now).subject and span.recording:
            self._file(span.subject.exam).miss(self.sender, count)

    def tick(self) -> None:
        if time.monotonic() < self._next_report:
            return
        active = self._timeline.now.subject
        for name, file in list(self._files.items()):
            self._catch_up(name, file)
            if not file.unsaved and (not active or name != active.exam):
                self._files.pop(name).close()
        self._report()

    def stop(self) -> None:
        for name, file in self._files.items():
            self._catch_up(name, file)
            if file.unsaved:
                self.log.critical("the disk is full, so part of exam %s was not saved", name)
            file.close()

    def _catch_up(self, name: str, file: "ExamFile") -> None:
        if file.catch_up():
            self._report(changed=name)
        file.note_events()

    def _keep(self, exam: str, message: Message) -> None:
        if self._file(exam).keep(self.sender, message):
            self._report(changed=exam)

    def _file(self, exam: str) -> "ExamFile":
        from dermaflow.clinic.filing import ExamFile
        from dermaflow.clinic.store import ExamStore

        if exam not in self._files:
            run = self.host.run
            streams = self.host.senders | {AMENDED: ExamState.__name__}
            news = Journal(run.journal).news if run.journal else list
            self._files[exam] = ExamFile(
                ExamStore(self.config.folder), exam, streams, run.graph_now(), news
            )
        return self._files[exam]

    def _is_short_of_disk(self) -> bool:
        return self._free_bytes < self.config.reserve_gb * 1e9

    def _report(
        self, changed: str | None = None, answers: Origin | None = None, refusal: str | None = None
    ) -> None:
        self._next_report = time.monotonic() + 0.7
        self._free_bytes = shutil.disk_usage(self.config.folder).free
        short = "The disk is nearly full." if self._is_short_of_disk() else None
        stuck = FULL if any(file.unsaved for file in self._files.values()) else None
        self.set_trouble(stuck)
        self.states.send(
            StoreState(
                origin=self.origin(),
                folder=str(self.config.folder),
                free_bytes=self._free_bytes,
                problem=stuck or self._failure or short,
                changed=changed,
                answers=answers,
                refusal=refusal,
            )
        )
