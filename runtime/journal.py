"""What happens in a run besides messages: warnings, restarts and the facts that nodes describe.

Every process appends to one file. The supervisor follows it for the terminal, and the recorder
for the session.
"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal

from dermaflow.protocols.messages import Event
from dermaflow.runtime.node import Run

KINDS: dict[int, Literal["info", "alarm"]] = {logging.INFO: "info", logging.CRITICAL: "alarm"}
"""An alarm says that data is being lost, and makes the run fail when it ends."""
REPEAT_AFTER_S = 5.0
"""A line of code that keeps logging is heard this often."""


class Journal:
    def __init__(self, path: Path, position: int = 0) -> None:
        self._path = path
        self.position = position

    def write(self, event: Event) -> None:
        # With shared memory full, the work must still go on. One write keeps the line whole.
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            file.write(event.model_dump_json().encode() + b"\n")

    def news(self) -> list[Event]:
        """The events since the last call."""
        with self._path.open("rb") as file:
            file.seek(self.position)
            lines, newline, _ = file.read().rpartition(b"\n")
        self.position += len(lines) + len(newline)
        events = []
        for line in lines.splitlines():
            with suppress(ValueError):  # Cut short by a full disk.
                events.append(Event.model_validate_json(line))
        return events


class JournalHandler(logging.Handler):
    """Sends a process's log to the journal."""

    def __init__(self, journal: Journal, node: str, run: Run) -> None:
        super().__init__()
        self._journal = journal
        self._node = node
        self._run = run
        self._last_heard: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        line = (record.pathname, record.lineno)
        if abs(record.created - self._last_heard.get(line, 0)) < REPEAT_AFTER_S:
            return
        self._last_heard[line] = record.created
        self._journal.write(
            Event(
                time_ns=self._run.now_ns(),
                node=self._node,
                kind=KINDS.get(record.levelno, "warning"),
                text=self.format(record),
            )
        )
