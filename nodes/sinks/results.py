import errno
import itertools
import json
import os
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any

from dermaflow.clinic.timeline import Timeline
from dermaflow.protocols import ExamState, Failure, Finding, Origin, Verdict
from dermaflow.protocols.arrays import array_fields
from dermaflow.protocols.messages import Modality
from dermaflow.runtime import Input, Node, SettingError, Settings

UNFINISHED = ".unfinished"
"""Lies beside the results of an interrupted `analyze`."""
BLANK: dict[str, Any] = {
    **dict.fromkeys(["status", "reason", "probabilities", "malignancy", "refer", "box"]),
    "detections": [],
    **dict.fromkeys(["model", "shape", "lesions"]),
}
"""Every line has these fields, whichever modality it is of."""


class Results(Node):
    """Writes a JSON line for each frame's finding to NAME.jsonl in the run's --out folder.

    Verdicts on lesions go to verdicts.jsonl, where the last line about a lesion stands.
    """

    tries = 2  # A line that is written twice does less harm than a referral that is lost.

    class Config(Settings):
        append: bool = False
        """Add to the results that are there, in place of setting them aside under a number."""

    config: Config
    findings = Input(Finding, delivery="buffered")
    verdicts = Input(Verdict, delivery="buffered", optional=True)
    exam = Input(ExamState, delivery="buffered", optional=True)

    @classmethod
    def writes_to(cls, config: Settings, out: Path) -> Path:
        return out

    def start(self) -> None:
        self._timeline = self.recall(Timeline) or Timeline()
        self._files: dict[str, FileIO] = {}
        self._unwritten = 0
        try:
            self.host.run.out.mkdir(parents=True, exist_ok=True)
            if not (self.host.restarts or self.config.append):
                set_aside(self.host.run.out / "verdicts.jsonl")
                if kept := set_aside(self.host.run.out / f"{self.host.name}.jsonl"):
                    self.log.info("the earlier results are now in %s", kept.name)
            self._file(self.host.name)
        except OSError as error:
            raise SettingError("", f"cannot write to {error.filename}: {error.strerror}") from error

    def on_findings(self, finding: Finding) -> None:
        self._write(self.host.name, finding.origin, finding.modality, BLANK | _fields(finding))

    def on_verdicts(self, verdict: Verdict) -> None:
        self._write("verdicts", verdict.origin, None, _fields(verdict))

    def on_exam(self, state: ExamState) -> None:
        self._timeline = self._timeline.after(state)
        self.remember(self._timeline)

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self.log.critical("a result could not be written")
        fields = BLANK | {"status": "error", "reason": failure.reason}
        self._write(self.host.name, failure.origin, failure.failed_modality, fields)

    def stop(self) -> None:
        if self._unwritten:
            self.log.critical("%d results were not written", self._unwritten)
        for file in self._files.values():
            file.close()

    def _file(self, name: str) -> FileIO:
        if name not in self._files:
            # Unbuffered, so that each line is one write: whole, or not there, after a kill.
            self._files[name] = FileIO(self.host.run.out / f"{name}.jsonl", "a")
        return self._files[name]

    def _write(
        self, name: str, origin: Origin, modality: Modality | None, fields: dict[str, Any]
    ) -> None:
        run, subject = self.host.run, self._timeline.subject_of(origin)
        line = {
            "source": origin.source,
            "seq": origin.seq,
            "modality": modality,
            "simulated": origin.simulated,
            **fields,
            **(dict(subject) if subject else dict.fromkeys(["exam", "lesion", "capture"])),
            "file": origin.file,
            "restarts": origin.restarts,
            "time": datetime.fromtimestamp(origin.time_ns / 1e9, UTC).isoformat(),
            "latency_ms": round((run.now_ns() - origin.time_ns) / 1e6, 1) if run.live else None,
        }
        try:
            _append_whole(self._file(name), json.dumps(line).encode() + b"\n")
        except OSError as error:
            self._unwritten += 1
            self.log.critical("results are NOT being written: %s", error.strerror)


def _append_whole(file: FileIO, line: bytes) -> None:
    """A disk that fills takes part of a line, which would ruin the next one too."""
    if (written := file.write(line)) < len(line):
        file.truncate(file.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def set_aside(path: Path) -> Path | None:
    """Renames earlier results to NAME.1.jsonl, or the next number that is free."""
    if not (path.exists() and path.stat().st_size):
        return None
    path.with_name(UNFINISHED).unlink(missing_ok=True)
    older = (path.with_suffix(f".{number}.jsonl") for number in itertools.count(1))
    return path.rename(next(each for each in older if not each.exists()))


def _fields(finding: Finding) -> dict[str, Any]:
    return finding.model_dump(mode="json", exclude={"origin", *array_fields(type(finding))})
