"""Copies of a node's captures, commands and failures, kept until every reader has them.

They lie in the run's folder, so a node that is killed leaves them for its successor to send.
"""

from collections.abc import Callable
from pathlib import Path

from dermaflow.protocols.disk import replace_whole
from dermaflow.protocols.parcels import Parcel
from dermaflow.protocols.pool import has_room


class Outbox:
    """One output's. Each parcel is a file named by its number."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept = sorted(int(path.name) for path in folder.glob("[0-9]*"))

    def left_behind(self) -> list[Parcel]:
        return [self._read(seq) for seq in self._kept]

    def keep(self, parcel: Parcel) -> bool:
        """False if there is no room for it."""
        try:
            self._folder.mkdir(exist_ok=True)
            if not has_room(self._folder, parcel.size):
                return False
            replace_whole(self._folder / str(parcel.seq), parcel.data, durable=False)
        except OSError:
            return False
        self._kept.append(parcel.seq)
        return True

    def clear(self, is_delivered: Callable[[int], bool]) -> None:
        while self._kept and is_delivered(self._kept[0]):
            (self._folder / str(self._kept.pop(0))).unlink(missing_ok=True)

    def _read(self, seq: int) -> Parcel:
        data = (self._folder / str(seq)).read_bytes()
        return Parcel(seq, data, size=len(data))
