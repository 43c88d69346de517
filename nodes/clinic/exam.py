from dermaflow.clinic import exams
from dermaflow.clinic.shutter import RECENT_NS, Shutter
from dermaflow.protocols import Failure, Frame, Origin, Record, Scan
from dermaflow.protocols.exams import Exam, ExamCommand, ExamState, InExam, StartExam, TakeCapture
from dermaflow.protocols.messages import Subject
from dermaflow.runtime import Control, Input, Node, Output


class Memory(Record):
    exam: Exam | None = None
    carried_out: Origin | None = None
    """The last command. After a kill it may come again, and must not count twice."""
    voided: bool = False
    """Whether the last capture may never have left, and so stands in `exam` as discarded."""


class ExamDesk(Node):
    """Holds the exam in progress, says from when each lesion is under the lens, and takes captures.

    A capture leaves on `frames` or `scans` with its subject in its origin, and so does everything
    that is made of it downstream.
    """

    live_only = True

    commands = Control(ExamCommand)
    frames = Input(Frame, optional=True)
    scans = Input(Scan, optional=True)
    states = Output(ExamState)
    accepted = Output(ExamCommand)
    captured_frames = Output(Frame, name="frames", needs=frames)
    captured_scans = Output(Scan, name="scans", needs=scans)

    def start(self) -> None:
        memory = self.recall(Memory) or Memory()
        self._exam, self._carried_out = memory.exam, memory.carried_out
        self._shutter = Shutter()
        self._shutter.reset(self.host.run.now_ns())
        if memory.voided:
            self.log.warning("a capture was cut short by a restart, and is discarded")
            self._publish(self.origin())

    def on_frames(self, frame: Frame) -> None:
        if self._lesion_under_lens():
            self._shutter.see_frame(frame)

    def on_scans(self, scan: Scan) -> None:
        if self._lesion_under_lens():
            self._shutter.see_scan(scan)

    def on_commands(self, command: ExamCommand) -> None:
        origin, before = self.origin(), self._lesion_under_lens()
        try:
            exam, capture = self._carry_out(command, origin.time_ns)
        except exams.Refusal as refusal:
            self._publish(origin, answers=command.origin, refusal=str(refusal))
            return
        done = Memory(exam=exam, carried_out=command.origin)
        if capture and self._exam:
            self.remember(Memory(exam=exams.with_void_capture(self._exam, exam), voided=True))
        else:
            self.remember(done)
        self._exam = exam
        if self._lesion_under_lens() != before:
            self._shutter.reset(origin.time_ns)
        self._publish(origin, answers=command.origin)
        filed = command.origin.model_copy(update={"subject": Subject(exam=exam.id)})
        self.accepted.send(command.model_copy(update={"origin": filed}))
        if isinstance(capture, Frame):
            self.captured_frames.send(capture)
        elif capture:
            self.captured_scans.send(capture)
        if capture:
            self.remember(done)

    def on_failure(self, failure: Failure) -> None:
        """A frame that could not be made is simply not there to be captured."""

    def stop(self) -> None:
        if exam := exams.in_progress(self._exam):
            origin = self.origin()
            self._exam = exams.end(exam, origin.time_ns)
            self._publish(origin)

    def _carry_out(self, command: ExamCommand, now_ns: int) -> tuple[Exam, Frame | Scan | None]:
        if self._exam and command.origin == self._carried_out:
            return self._exam, None
        if isinstance(command, StartExam):
            return exams.start(self._exam, command, now_ns), None
        if not isinstance(command, InExam):
            raise exams.Refusal("The command names no exam.")
        exam = exams.addressed(self._exam, command)
        if not isinstance(command, TakeCapture):
            return exams.apply(exam, command, now_ns), None
        if now_ns - command.origin.time_ns > RECENT_NS:
            raise exams.Refusal("The capture came too late to be of what you saw. Take it again.")
        from_camera = command.of == "dermoscopy"
        taken = (self._shutter.take_frame if from_camera else self._shutter.take_scan)(now_ns)
        if taken is None:
            device = "dermatoscope" if from_camera else "probe"
            raise exams.Refusal(f"Nothing new has come from the {device} in the last second.")
        scale = taken.mm_per_pixel if isinstance(taken, Frame) else None
        exam, origin = exams.add_capture(exam, command, taken.origin, scale)
        return exam, taken.model_copy(update={"origin": origin})

    def _lesion_under_lens(self) -> tuple[str, int] | None:
        return (self._exam.id, self._exam.current) if self._exam and self._exam.current else None

    def _publish(
        self, origin: Origin, answers: Origin | None = None, refusal: str | None = None
    ) -> None:
        self.states.send(
            ExamState(origin=origin, exam=self._exam, answers=answers, refusal=refusal)
        )
