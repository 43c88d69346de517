"""Stands in for the person at the console."""

from dermaflow.protocols import exams
from dermaflow.runtime import Input, Node, Output


class Operator(Node):
    """Sees two patients, and takes one picture of a lesion of each."""

    live_only = True

    states = Input(exams.ExamState, delivery="buffered")
    commands = Output(exams.ExamCommand)

    def start(self):
        self.patients = ["TEST-1", "TEST-2"]
        self.exam, self.is_waiting = None, False

    def on_states(self, state):
        self.exam, self.is_waiting = state.exam, False

    def tick(self):
        if not self.is_waiting and (command := self.next_command()):
            self.is_waiting = True
            self.commands.send(command)

    def next_command(self):
        exam, origin = self.exam, self.origin()
        if exam is None or exam.ended_ns:
            patient = exams.Patient(id=self.patients.pop(0)) if self.patients else None
            return patient and exams.StartExam(origin=origin, operator="Test", patient=patient)
        if not exam.lesions:
            return exams.AddLesion(origin=origin, exam=exam.id, body_site="Nose")
        if not exam.captures:
            return exams.TakeCapture(origin=origin, exam=exam.id, lesion=1)
        return exams.EndExam(origin=origin, exam=exam.id)
