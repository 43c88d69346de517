from collections.abc import Container

from pydantic import Field

from dermaflow.clinic.steady import SteadyReader
from dermaflow.clinic.timeline import Timeline
from dermaflow.clinic.verdict import conclude
from dermaflow.protocols import Detection, Failure, Finding, Origin, Record, Sonogram
from dermaflow.protocols.arrays import array_fields
from dermaflow.protocols.exams import MOST_LESIONS, Exam, ExamState, LiveReading, Verdict
from dermaflow.protocols.messages import Subject
from dermaflow.runtime import Input, Node, Output

OPEN_CASES = 3
"""The exam in progress, and the last ones, whose final captures may still be being scored."""


class Case(Record):
    exam: Exam | None = None
    findings: dict[int, Detection | Sonogram | Finding] = Field(default_factory=dict)


class Memory(Record):
    timeline: Timeline = Timeline()
    cases: dict[str, Case] = Field(default_factory=dict)
    newest_ns: int = 0


class Diagnosis(Node):
    """Gives each lesion one verdict from its captures, and steadies the live reading."""

    states = Input(ExamState, delivery="buffered")
    findings = Input(Finding, delivery="buffered")
    verdicts = Output(Verdict)
    readings = Output(LiveReading)

    def start(self) -> None:
        memory = self.recall(Memory) or Memory()
        self._timeline, self._cases = memory.timeline, memory.cases
        self._reader = SteadyReader()
        self._under_lens: Subject | None = None
        self._newest_ns = memory.newest_ns
        # The last verdicts may have died with the process that drew them.
        for case in [*self._cases.values()][-1:]:
            self._send_verdicts(case, range(1, MOST_LESIONS + 1))

    def on_states(self, state: ExamState) -> None:
        self._timeline = self._timeline.after(state)
        if exam := state.exam:
            old = self._cases.get(exam.id, Case())
            before = {site.number: site.kept for site in old.exam.lesions} if old.exam else {}
            changed = [
                site.number for site in exam.lesions if site.kept != before.get(site.number, [])
            ]
            self._update(exam.id, Case(exam=exam, findings=old.findings), changed, state.origin)

    def on_findings(self, finding: Finding) -> None:
        subject = finding.origin.subject
        if subject and subject.lesion and subject.capture:
            old = self._cases.get(subject.exam, Case())
            lean = finding.model_copy(update=dict.fromkeys(array_fields(type(finding))))
            case = Case(exam=old.exam, findings=old.findings | {subject.capture: lean})
            self._update(subject.exam, case, [subject.lesion], finding.origin)
        elif isinstance(finding, Detection) and self.readings.wired:
            if (subject := self._timeline.subject_of(finding.origin)) != self._under_lens:
                self._under_lens = subject
                self._reader.reset()
            self.readings.send(self._reader.add(finding))

    def on_failure(self, failure: Failure) -> None:
        subject = failure.origin.subject
        # A node that dies after sending its finding may report the capture as skipped as well.
        known = self._cases.get(subject.exam, Case()).findings if subject else {}
        if subject and subject.capture and subject.capture not in known:
            self.on_findings(Finding(origin=failure.origin, status="error", reason=failure.reason))

    def _update(self, name: str, case: Case, lesions: list[int], cause: Origin) -> None:
        self._cases = dict([*(self._cases | {name: case}).items()][-OPEN_CASES:])
        # A session is read in order of time, so a later verdict must never bear an earlier one.
        self._newest_ns = max(self._newest_ns, cause.time_ns)
        self.remember(Memory(timeline=self._timeline, cases=self._cases, newest_ns=self._newest_ns))
        self._send_verdicts(case, lesions)

    def _send_verdicts(self, case: Case, lesions: Container[int]) -> None:
        if not (exam := case.exam):
            return
        for site in exam.lesions:
            if site.number in lesions and site.captures:
                origin = Origin(
                    source=self.host.name,
                    seq=site.captures[-1].number,
                    time_ns=self._newest_ns,
                    simulated=any(capture.origin.simulated for capture in site.captures),
                    subject=Subject(exam=exam.id, lesion=site.number),
                )
                self.verdicts.send(conclude(origin, site.kept, case.findings))
