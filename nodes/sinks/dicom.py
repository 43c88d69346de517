from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from dermaflow.clinic.peer import Peer
from dermaflow.protocols.exams import StoreState
from dermaflow.runtime import Input, Node, Settings

if TYPE_CHECKING:
    from dermaflow.clinic.dicom.courier import Courier

GRACE_S = 4
"""How long a run that is stopping waits for an exam that has only just ended."""


class DicomSender(Node):
    """Sends each finished exam to a DICOM archive by C-STORE, from a queue on disk."""

    live_only = True

    class Config(Settings, Peer):
        retry_s: float = Field(15, gt=0, le=3600)
        """Seconds between attempts while the archive is out of reach."""

    config: Config
    states = Input(StoreState, delivery="buffered")

    def start(self) -> None:
        self._courier: Courier | None = None

    def on_states(self, state: StoreState) -> None:
        self._courier = self._courier or self._start_courier(Path(state.folder))
        if state.changed:
            self._courier.add(state.changed)

    def stop(self) -> None:
        waiting, unsettled = self._courier.stop(GRACE_S) if self._courier else ([], [])
        if waiting:
            self.log.warning(
                "still queued, and tried again at the next run: %s", ", ".join(waiting)
            )
        if unsettled:
            self.log.warning(
                "not sent, as never ended or fully scored (see `dermaflow report --dicom`): %s",
                ", ".join(unsettled),
            )

    def _start_courier(self, folder: Path) -> "Courier":
        from dermaflow.clinic.dicom.courier import Courier
        from dermaflow.clinic.dicom.outbox import Outbox
        from dermaflow.clinic.store import ExamStore

        outbox = Outbox(ExamStore(folder), self.host.name, self.log)
        return Courier(outbox, self.config, self.config.retry_s, self.log)
