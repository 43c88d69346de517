"""What is happening now, between the node that hears it and the server that shows it.

Only the node's thread writes. It replaces values and never changes one, so the server's thread
reads without a lock, and nothing that a browser does can hold the node up.
"""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from pathlib import Path

from dermaflow.clinic.records import ExamRecord
from dermaflow.clinic.store import ExamStore
from dermaflow.clinic.timeline import Timeline
from dermaflow.console.health import Health
from dermaflow.console.pairing import Pairing
from dermaflow.console.sweeping import SweepWatch
from dermaflow.protocols import BMode, Detection, Frame, Message, Origin, Quality, Sonogram, Verdict
from dermaflow.protocols.exams import Answer, ExamState, LiveReading, StoreState

SCORING_NS = 5 * 10**9

Refusal = Future[str | None]
"""Comes true with why a command was refused, or with None if it was carried out."""


class Bedside:
    def __init__(self, streams: Mapping[str, Collection[str]], now_ns: Callable[[], int]) -> None:
        self.streams = streams
        """The inputs that are wired, and the nodes that feed each."""
        self.now_ns = now_ns
        self.health = Health(streams, now_ns())
        self.timeline = Timeline()
        self.camera = Pairing(patient=False)
        self.scored_camera = Pairing(patient="detections" in streams)
        """For an operator who would rather have an outline on every frame than a quick view."""
        self.probe = Pairing(patient="sonograms" in streams)
        self.sweeping = SweepWatch()
        self.quality: Quality | None = None
        self.reading: LiveReading | None = None
        self.record: ExamRecord | None = None
        """The exam in progress, or just ended."""
        self.on_disk: ExamRecord | None = None
        """As much of it as the keeper has confirmed."""
        self.store: ExamStore | None = None
        self.store_changes = 0
        self.watchers: tuple[Callable[[], None], ...] = ()
        """The server's to set. Each is called, on the node's thread, whenever there is news."""
        self._scored_until_ns = 0
        self._asked: dict[Origin, Refusal] = {}

    def see_picture(self, picture: Frame | BMode) -> None:
        if self._admit("frames" if isinstance(picture, Frame) else "images", picture.origin):
            for pairing in self._pairings(picture):
                pairing.add_picture(picture, self.now_ns())
            if isinstance(picture, Frame):
                self.quality = picture.quality
            self._announce()

    def see_finding(self, finding: Detection | Sonogram) -> None:
        stream = "detections" if isinstance(finding, Detection) else "sonograms"
        is_live = not finding.origin.is_capture and self.is_current(finding.origin)
        if is_live and isinstance(finding, Sonogram):
            self.sweeping.see(finding)
        if finding.origin.is_capture and isinstance(finding, Detection):
            self._scored_until_ns = max(self._scored_until_ns, finding.origin.time_ns)
            self.health.hear(stream, finding.origin.model_copy(update={"time_ns": self.now_ns()}))
        elif self._admit(stream, finding.origin):
            for pairing in self._pairings(finding):
                pairing.add_finding(finding, self.now_ns())
            self._announce()

    def see_reading(self, reading: LiveReading) -> None:
        if self.is_current(reading.origin):
            self.reading = reading

    def see_exam(self, state: ExamState) -> None:
        before, self.timeline = self.timeline.now.subject, self.timeline.after(state)
        if self.timeline.now.subject != before:
            self.reading, self.sweeping = None, SweepWatch()
            self._drop_pictures()
        if exam := state.exam:
            if self.record and self.record.exam.id == exam.id:
                self.record = self.record.model_copy(update={"exam": exam})
            else:
                self.record = ExamRecord(exam=exam)
        self._answer(state)

    def see_verdict(self, verdict: Verdict) -> None:
        record, subject = self.record, verdict.origin.subject
        if record and subject and subject.lesion and subject.exam == record.exam.id:
            verdicts = record.verdicts | {subject.lesion: verdict}
            self.record = record.model_copy(update={"verdicts": verdicts})
            self._announce()

    def see_store(self, state: StoreState) -> None:
        before, self.store = self.health.store, ExamStore(Path(state.folder))
        self.health.store = state
        self.store_changes += state.changed is not None
        # A keeper that is killed may not have told of its last change.
        is_new = not before or before.origin.restarts != state.origin.restarts
        if self.record and (is_new or state.changed == self.record.exam.id):
            self._read_back(self.record, self.store)
        self._answer(state)

    def expect_answer(self, command: Origin, refusal: Refusal) -> None:
        self._asked[command] = refusal

    def is_current(self, origin: Origin) -> bool:
        """Whether a frame was taken of the patient and lesion that are now under the lens."""
        timeline = self.timeline
        return timeline.subject_of(origin) == timeline.now.subject

    def is_scoring(self) -> bool:
        """Whether a recent capture awaits the detector, which takes those before live frames."""
        captures = self.record.exam.captures if self.record else []
        taken = [each.origin.time_ns for each in captures if each.modality == "dermoscopy"]
        return max(taken, default=0) > max(self._scored_until_ns, self.now_ns() - SCORING_NS)

    def _read_back(self, record: ExamRecord, store: ExamStore) -> None:
        if store.is_deleted(record.exam.id):
            self.record = None
        elif saved := store.summary(record.exam.id):
            self.on_disk, verdicts = saved, saved.verdicts | record.verdicts
            # After the end only amendments can follow, and they pass through the store.
            exam = saved.exam if saved.exam.ended_ns else record.exam
            verdicts = saved.verdicts if saved.settled else verdicts
            self.record = ExamRecord(exam=exam, verdicts=verdicts, saved=saved.saved)

    def _admit(self, stream: str, origin: Origin) -> bool:
        """Captures come down the same links, and are no part of the live view."""
        if origin.is_capture:
            return False
        self.health.hear(stream, origin)
        if not self.watchers:
            self._drop_pictures()
        return bool(self.watchers) and self.is_current(origin)

    def _pairings(self, message: Message) -> list[Pairing]:
        return (
            [self.probe] if message.modality == "ultrasound" else [self.camera, self.scored_camera]
        )

    def _drop_pictures(self) -> None:
        for pairing in self.camera, self.scored_camera, self.probe:
            pairing.clear()

    def _answer(self, answer: Answer) -> None:
        self._announce()
        if answer.answers and (asked := self._asked.pop(answer.answers, None)):
            asked.set_result(answer.refusal)

    def _announce(self) -> None:
        for watcher in self.watchers:
            watcher()
