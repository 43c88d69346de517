"""What a session is still owed while its disk is full or failing."""

import logging
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from dermaflow.protocols import Failure, Message, wire
from dermaflow.protocols.disk import replace_whole
from dermaflow.protocols.messages import Event
from dermaflow.protocols.pool import has_room
from dermaflow.protocols.session import Session, SessionWriter
from dermaflow.protocols.session.layout import Manifest

MISSED = "missed.json"
_COUNTS = TypeAdapter(dict[str, int])


def must_be_kept(message: Message) -> bool:
    """Anything else is footage, which is counted as dropped if it cannot be written at once."""
    is_footage = isinstance(message, Failure) or not message.essential
    return bool(message.origin.subject) or not is_footage


@dataclass
class _Held:
    stream: str
    message: Message
    copy: Path | None = None


class Backlog:
    """Messages in order, the count of those that were missed, and events.

    Messages and counts that have to wait are copied to `folder`, where a restarted node finds them.
    It is in shared memory, and so is no safe place: nothing in it may be shown as saved.
    """

    def __init__(self, folder: Path | None, node: str, now_ns: Callable[[], int]) -> None:
        self._folder, self._node, self._now_ns = folder, node, now_ns
        self._held: deque[_Held] = deque()
        self._events: deque[Event] = deque()
        self._missed: Counter[str] = Counter()
        self._copies = 0
        for copy in sorted(folder.glob("[0-9]*.h5")) if folder else ():
            with Session(copy) as session:
                self._held.extend(_Held(*each, copy) for each in session.messages())
            self._copies = int(copy.stem)
        if folder and (folder / MISSED).exists():
            self._missed.update(_COUNTS.validate_json((folder / MISSED).read_bytes()))
        # The last of them may have been in hand at a kill, and would then come again.
        self._inherited = [(held.stream, wire.split(held.message)[0]) for held in self._held][-1:]

    def __len__(self) -> int:
        return len(self._held)

    def hold(self, stream: str, message: Message) -> None:
        if not (self._inherited and (stream, wire.split(message)[0]) in self._inherited):
            self._held.append(_Held(stream, message))

    def miss(self, stream: str, count: int) -> None:
        self._missed[stream] += count

    def remark(self, events: Iterable[Event]) -> None:
        self._events.extend(events)

    def write_messages(self, write: Callable[[str, Message], None]) -> None:
        """An OSError leaves the rest waiting. Any other error costs the one message."""
        while self._held:
            held = self._held.popleft()
            try:
                write(held.stream, held.message)
            except OSError:
                self._held.appendleft(held)
                with suppress(OSError):
                    self._copy_messages()
                if self._folder and not self._held[-1].copy:
                    logging.getLogger(__name__).critical(
                        "shared memory is full too: a restart would lose what waits for the disk"
                    )
                self._copy_counts()
                raise
            if held.copy:
                held.copy.unlink()
            else:
                self._copy_counts()

    def write_events(self, note: Callable[[Event], None]) -> None:
        try:
            for stream in list(self._missed):
                note(self._gap(stream))
                del self._missed[stream]
            while self._events:
                note(self._events[0])
                self._events.popleft()
        finally:
            self._copy_counts()

    def give_up(self) -> list[Event]:
        """The gaps that account for all that is left."""
        while self._held:
            self.miss(self._held.pop().stream, 1)
        gaps = [self._gap(stream) for stream in self._missed]
        self._missed.clear()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        return gaps

    def _gap(self, stream: str) -> Event:
        return Event.gap(self._now_ns(), self._node, stream, self._missed[stream])

    def _copy_messages(self) -> None:
        if not self._folder:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        for held in (held for held in self._held if not held.copy):
            size = sum(array.nbytes for array in wire.split(held.message)[1])
            if not has_room(self._folder, size):
                return
            self._copies += 1
            copy = self._folder / f"{self._copies:09d}.h5"
            manifest = Manifest(id="held", streams={held.stream: Message.__name__}, graph={})
            with SessionWriter(copy, manifest, resume=True, sealed=True) as writer:
                writer.write(held.stream, held.message)
            held.copy = copy

    def _copy_counts(self) -> None:
        """What a successor must count as dropped, which includes each message without a copy."""
        if not self._folder:
            return
        counts = self._missed + Counter(held.stream for held in self._held if not held.copy)
        with suppress(OSError):
            if counts:
                self._folder.mkdir(parents=True, exist_ok=True)
                replace_whole(self._folder / MISSED, _COUNTS.dump_json(counts), durable=False)
            else:
                (self._folder / MISSED).unlink(missing_ok=True)
