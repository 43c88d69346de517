import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from dermaflow.clinic.exams import Refusal
from dermaflow.clinic.store import ExamStore
from dermaflow.clinic.timeline import Timeline
from dermaflow.protocols import Command, Failure, Message, Origin
from dermaflow.protocols.exams import Amendment, ExamState, StoreState
from dermaflow.runtime import Control, Input, Node, Output, SettingError, Settings
from dermaflow.runtime.journal import Journal
from dermaflow.runtime.places import recordings_folder

if TYPE_CHECKING:
    from dermaflow.clinic.filing import ExamFile

ROUND_S = 0.6
AMENDED = "amended.states"
STUCK = "Not saved yet: {}. Make room on the disk, and keep dermaflow running."


class Keeper(Node):
    """Saves each exam as a session of its own, and carries out changes to past ones.

    Captures, their findings, verdicts and commands are always kept; every other frame and finding
    only while the exam's continuous recording is on.
    """

    live_only = True
    tries = 4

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
        self._store = ExamStore(self.config.folder)
        try:
            self.config.folder.mkdir(parents=True, exist_ok=True)
            self._store.finish_deletions()
        except OSError as error:
            raise SettingError("folder", f"cannot be made: {error.strerror}") from error
        self._timeline = self.recall(Timeline) or Timeline()
        self._files: dict[str, ExamFile] = {}
        self._in_use: set[str] = set()
        """Since the last round. An exam that has ended may still have a queue of messages."""
        self._failure: str | None = None
        self._next_round = 0.0
        self._free_bytes = self._measure_free_bytes()
        self._held = self.host.run.folder and self.host.run.folder / f"held-{self.host.name}"
        unfinished = [path.name for path in self._held.glob("*")] if self._held else []
        unfinished += [span.subject.exam for span in self._timeline.spans[-2:] if span.subject]
        for exam in unfinished:
            with suppress(OSError, ValueError):  # Its next message will tell.
                self._file(exam)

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
            file = self._file(span.subject.exam)
            if self._is_short_of_disk():
                file.backlog.miss(self.sender, 1)
            else:
                self._keep(span.subject.exam, message)
            if self._is_short_of_disk() or file.problem:
                self.log.critical("the disk is full or nearly so: footage is NOT being saved")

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
            self._file(span.subject.exam).backlog.miss(self.sender, count)

    def tick(self) -> None:
        if time.monotonic() < self._next_round:
            return
        self._next_round = time.monotonic() + ROUND_S
        self._report()  # First, while it is still known that footage could not be written.
        active = self._timeline.now.subject
        for name, file in list(self._files.items()):
            self._catch_up(name, file)
            if not (file.is_behind or name in self._in_use or (active and name == active.exam)):
                self._close(name)
        self._in_use.clear()

    def stop(self) -> None:
        for name, file in list(self._files.items()):
            self._catch_up(name, file)
            if file.is_behind:
                self.log.critical("part of exam %s was NOT saved: %s", name, file.problem)
            self._close(name)

    def _catch_up(self, name: str, file: "ExamFile") -> None:
        if file.catch_up():
            self._report(changed=name)
        file.note_events()

    def _close(self, name: str) -> None:
        try:
            self._files.pop(name).close()
        except OSError as error:
            self.log.critical("exam %s could not be closed: %s", name, error.strerror)

    def _keep(self, exam: str, message: Message) -> None:
        file = self._file(exam)
        if file.keep(self.sender, message):
            self._report(changed=exam)
        elif file.problem and message.essential:
            self._report()

    def _file(self, exam: str) -> "ExamFile":
        from dermaflow.clinic.backlog import Backlog
        from dermaflow.clinic.filing import ExamFile

        self._in_use.add(exam)
        if exam not in self._files:
            run = self.host.run
            streams = self.host.senders | {AMENDED: ExamState.__name__}
            subjects = (span.subject for span in self._timeline.spans)
            is_of_this_run = any(subject and subject.exam == exam for subject in subjects)
            news = Journal(run.journal).news if run.journal and is_of_this_run else list
            backlog = Backlog(self._held and self._held / exam, self.host.name, run.now_ns)
            self._files[exam] = ExamFile(self._store, exam, streams, run.graph_now(), news, backlog)
        return self._files[exam]

    def _measure_free_bytes(self) -> int:
        with suppress(OSError):  # The disk may be gone.
            return shutil.disk_usage(self.config.folder).free
        return 0

    def _is_short_of_disk(self) -> bool:
        return self._free_bytes < self.config.reserve_gb * 1e9

    def _report(
        self, changed: str | None = None, answers: Origin | None = None, refusal: str | None = None
    ) -> None:
        self._free_bytes = self._measure_free_bytes()
        short = "The disk is nearly full." if self._is_short_of_disk() else None
        problems = [file.problem for file in self._files.values() if file.problem]
        stuck = STUCK.format(problems[0].lower()) if problems else None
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
