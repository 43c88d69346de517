"""Readers that come and go, such as `dermaflow tap`. They get copies, and are owed nothing."""

from collections import Counter

from dermaflow.protocols import Message
from dermaflow.protocols.links import Socket
from dermaflow.protocols.parcels import pack_inline

MOST_TAPS = 8
WINDOW = 8


class Taps:
    """A tap's routing id is `tap/PORT#ANYTHING`. It sends one frame back for each message."""

    def __init__(self, router: Socket) -> None:
        self._router = router
        self._unanswered: Counter[bytes] = Counter()

    def hear(self, name: bytes, reply: bytes) -> None:
        # Put back last, so that the taps that have been silent longest are the ones forgotten.
        unanswered = self._unanswered.pop(name, 0)
        self._unanswered[name] = max(unanswered - 1, 0) if reply else 0
        if len(self._unanswered) > MOST_TAPS:
            del self._unanswered[next(iter(self._unanswered))]

    def wanting(self, port: str) -> list[bytes]:
        prefix = f"tap/{port}#".encode()
        return [
            name for name, n in self._unanswered.items() if n < WINDOW and name.startswith(prefix)
        ]

    def offer(self, port: str, message: Message, seq: int) -> None:
        if self._unanswered and (names := self.wanting(port)):
            data = pack_inline(message, seq).data
            for name in names:
                self._router.send_multipart([name, data])
                self._unanswered[name] += 1
