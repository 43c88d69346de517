"""The pictures in an exam's session, with the findings that the operator saw."""

import json
from bisect import bisect
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dermaflow.clinic.records import Evidence, read_evidence
from dermaflow.clinic.views import bmode_of
from dermaflow.console import packets
from dermaflow.imaging.save import Calibration, Enhancer
from dermaflow.protocols import (
    Detection,
    EnhancedFrame,
    ExamState,
    Frame,
    Message,
    Scan,
    Sonogram,
)
from dermaflow.protocols.dermoscopy import EncodedFrame
from dermaflow.protocols.exams import Capture, Exam
from dermaflow.protocols.messages import Modality
from dermaflow.protocols.session import Session

KINDS: dict[Modality, tuple[type[Message], ...]] = {
    "dermoscopy": (Frame, EncodedFrame),
    "ultrasound": (Scan,),
}
PATCH_RADIUS = 2
"""A spectrum is the mean over a few pixels, since one alone is mostly the sensor's noise."""


@dataclass(frozen=True)
class Footage:
    """A moment is named by its modality and by `at`: nanoseconds from the start of the exam."""

    session: Session
    exam: Exam

    def moments(self, lesion: int) -> list[dict[str, Any]]:
        """Every picture of a lesion, in order: its captures, and any continuous recording."""
        session, lesions = self.session, self.exam.lesions
        if not 1 <= lesion <= len(lesions):
            raise ValueError(f"The exam has no lesion {lesion}.")
        changes = [
            (state.origin.time_ns, state.exam.current)
            for _, state in session.messages(session.streams_of(ExamState))
            if isinstance(state, ExamState) and state.exam
        ]
        starts, under_lens = [start for start, _ in changes], [None, *(n for _, n in changes)]
        captures = {(c.origin.time_ns, c.modality): c for c in lesions[lesion - 1].captures}
        found = sorted(
            (time_ns, modality)
            for modality in KINDS
            for time_ns in self._times(self._streams(modality))
            if (time_ns, modality) in captures or under_lens[bisect(starts, time_ns)] == lesion
        )
        scored = self._times([*session.streams_of(Detection), *session.streams_of(Sonogram)])
        return [
            {
                "at": time_ns - self.exam.started_ns,
                "modality": modality,
                "capture": capture.number if capture else None,
                "scored": time_ns in scored,
            }
            for time_ns, modality in found
            if not ((capture := captures.get((time_ns, modality))) and capture.discarded)
        ]

    def of_capture(self, number: int) -> Evidence:
        for capture in self.exam.captures:
            if capture.number == number:
                return read_evidence(self.session, capture)
        raise ValueError(f"The exam has no capture {number}.")

    def at(self, modality: Modality, at: int) -> Evidence:
        session, time_ns = self.session, self.exam.started_ns + at
        for position in session.at(time_ns, self._streams(modality)):
            origin = session.entry(position).origin()
            return read_evidence(session, Capture(number=0, modality=modality, origin=origin))
        raise ValueError("The exam has no picture at that time.")

    def packet(self, evidence: Evidence, width: int, mode: str | None) -> bytes:
        taken = evidence.taken
        if isinstance(taken, Scan):
            return packets.picture_packet(bmode_of(self.session, taken), evidence.finding, width)
        if mode:
            enhancer = _enhancer(mode, self._calibration())
            taken = EnhancedFrame.of(
                taken,
                enhanced=enhancer.enhance(packets.shrink(taken.pixels, width)),
                mode=enhancer.mode,
                rendering=enhancer.rendering,
                calibrated=enhancer.calibrated,
            )
        return packets.picture_packet(taken, evidence.finding, width)

    def spectrum(self, evidence: Evidence, x: float, y: float) -> dict[str, Any]:
        """At a place given in fractions of the picture's width and height."""
        if not isinstance(evidence.taken, Frame):
            raise ValueError("Only a dermatoscope's picture has a spectrum.")
        pixels = evidence.taken.pixels
        row, column = round(y * (pixels.shape[0] - 1)), round(x * (pixels.shape[1] - 1))
        rows, columns = (
            slice(max(n - PATCH_RADIUS, 0), n + PATCH_RADIUS + 1) for n in (row, column)
        )
        enhancer = _enhancer("save", self._calibration())
        mean, _ = enhancer.mean_reflectance(pixels[rows, columns])
        return {
            "pixel": [column, row],
            "wavelengths_nm": enhancer.wavelengths.tolist(),
            "reflectance": mean.round(4).tolist(),
            "camera": enhancer.camera,
        }

    def _times(self, streams: list[str]) -> set[int]:
        return {self.session.entry(at).time_ns for at in self.session.select(streams)}

    def _streams(self, modality: Modality) -> list[str]:
        return [name for kind in KINDS[modality] for name in self.session.streams_of(kind)]

    def _calibration(self) -> str | None:
        """The one in use during the exam, and not today's."""
        for facts in self.session.facts.values():
            if calibration := facts.get("calibration"):
                return json.dumps(calibration)
        return None


@lru_cache(maxsize=2)
def _enhancer(mode: str, calibration: str | None) -> Enhancer:
    return Enhancer(mode, Calibration.model_validate_json(calibration) if calibration else None)
