import itertools
import json
from datetime import UTC, datetime
from typing import Any

from dermaflow.protocols import Failure, Finding, Origin
from dermaflow.protocols.arrays import array_fields
from dermaflow.protocols.messages import Modality
from dermaflow.runtime import Input, Node, SettingError

BLANK: dict[str, Any] = {
    **dict.fromkeys(["status", "reason", "probabilities", "malignancy", "refer", "box"]),
    "detections": [],
    **dict.fromkeys(["model", "exam", "lesion", "shape", "lesions"]),
}
"""Every line has these fields, whichever modality it is of."""


class Results(Node):
    """Writes one JSON line for each finding to NAME.jsonl in the run's --out folder."""

    findings = Input(Finding, delivery="buffered", many=True)

    def start(self) -> None:
        path = self.host.run.out / f"{self.host.name}.jsonl"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self.host.restarts and path.exists() and path.stat().st_size:
                older = (path.with_suffix(f".{number}.jsonl") for number in itertools.count(1))
                kept = path.rename(next(name for name in older if not name.exists()))
                self.log.info("the earlier results are now in %s", kept.name)
            # Unbuffered, so that each line is one write: whole, or not there, after a kill.
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise SettingError("", f"cannot write to {path.parent}: {error.strerror}") from error

    def on_findings(self, finding: Finding) -> None:
        fields = finding.model_dump(mode="json", exclude={"origin", *array_fields(type(finding))})
        self._write(finding.origin, finding.modality, fields)

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self.log.critical("a result could not be written")
        fields = {"status": "error", "reason": failure.reason}
        self._write(failure.origin, failure.failed_modality, fields)

    def stop(self) -> None:
        self._file.close()

    def _write(self, origin: Origin, modality: Modality | None, fields: dict[str, Any]) -> None:
        run = self.host.run
        latency_ms = round((run.now_ns() - origin.time_ns) / 1e6, 1) if run.live else None
        line = {
            "source": origin.source,
            "seq": origin.seq,
            "modality": modality,
            "simulated": origin.simulated,
            **BLANK | fields,
            "file": origin.file,
            "restarts": origin.restarts,
            "time": datetime.fromtimestamp(origin.time_ns / 1e9, UTC).isoformat(),
            "latency_ms": latency_ms,
        }
        self._file.write(json.dumps(line).encode() + b"\n")
