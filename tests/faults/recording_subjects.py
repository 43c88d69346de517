"""Small nodes for the graphs that the recording tests kill, starve and slow down."""

import os
import time

from dermaflow.nodes.session.recorder import Recorder
from dermaflow.protocols import Frame, exams
from dermaflow.runtime import Input, Node, Output, Settings, Source


class Camera(Source):
    """Frames in which every byte is the frame's number. The file `sent` has the newest's origin."""

    class Config(Settings):
        fps: float = 20
        side: int = 64

    frames = Output(Frame)

    def acquire(self):
        self.host.run.out.mkdir(exist_ok=True)
        with (self.host.run.out / "sent").open("wb") as log:
            for _ in self.pace(self.config.fps):
                origin, side = self.origin(), self.config.side
                pixels = self.frames.borrow((side, side, 3))
                pixels[:] = origin.seq % 256
                os.pwrite(log.fileno(), b"%20d%20d" % (origin.seq, origin.time_ns), 0)
                self.frames.send(Frame(origin=origin, pixels=pixels))


class Viewer(Node):
    """Stands for the live view. The file `seen` has the number of the newest frame."""

    frames = Input(Frame)

    def on_frames(self, frame):
        with (self.host.run.out / "seen").open("a") as log:
            print(frame.origin.seq, file=log)


class Operator(Node):
    """Takes captures and adds notes for ever, unless the file `rest` exists."""

    live_only = True

    states = Input(exams.ExamState, delivery="buffered")
    commands = Output(exams.ExamCommand)
    exam, is_waiting = None, False

    def on_states(self, state):
        self.exam, self.is_waiting = state.exam, False

    def tick(self):
        if not (self.is_waiting or (self.host.run.out / "rest").exists()):
            self.is_waiting = True
            self.commands.send(self.next_command())

    def next_command(self):
        exam, origin = self.exam, self.origin()
        if exam is None:
            return exams.StartExam(origin=origin, operator="Test", patient=exams.Patient(id="T-1"))
        about = {"origin": origin, "exam": exam.id}
        if not exam.recording:
            return exams.SetRecording(**about, on=True)
        if not exam.lesions or len(exam.lesions[-1].captures) > 20:
            return exams.AddLesion(**about, body_site="Nose")
        if origin.seq % 3 == 2:
            return exams.AddNote(**about, lesion=exam.current, text=f"Note {origin.seq}")
        return exams.TakeCapture(**about, lesion=exam.current)


class SlowRecorder(Recorder):
    """Each flush takes a tenth of a second, while the file `slow` exists."""

    def start(self):
        import h5py

        flush, slow = h5py.Dataset.flush, self.host.run.out / "slow"

        def slow_flush(dataset):
            time.sleep(0.1 * slow.exists())
            flush(dataset)

        h5py.Dataset.flush = slow_flush
        super().start()
