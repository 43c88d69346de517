"""Lets `analyze` go on after an interruption. The results themselves say how far it got."""

import json
import os
from pathlib import Path

import xxhash

from dermaflow.nodes.sinks.results import UNFINISHED, set_aside


class Bookmark:
    """A file that lies in the output folder for as long as the job is unfinished."""

    def __init__(self, out: Path, job: str) -> None:
        """Changes nothing yet: the job may still be refused."""
        self._results = out / "results.jsonl"
        self._path = out / UNFINISHED
        self._job = xxhash.xxh3_64_hexdigest(ascii([Path.cwd(), job]).encode())
        self.done: frozenset[str] = frozenset()
        """The files that an earlier try at this same job got through."""
        self.had_errors = False
        self._kept_bytes: int | None = None
        if self._path.exists() and self._path.read_text() == self._job and self._results.exists():
            self._take_stock()

    def lay(self) -> None:
        if self._kept_bytes is not None:
            os.truncate(self._results, self._kept_bytes)
            return
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Before the bookmark is laid, or another job's results could be taken for this one's.
        set_aside(self._results)
        self._path.write_text(self._job)

    def finish(self) -> None:
        self._path.unlink()

    def _take_stock(self) -> None:
        """The lines of the last file are taken back, since it may have had more frames."""
        starts: dict[str, int] = {}
        failed, position = set(), 0
        with self._results.open("rb") as file:
            for text in file:
                try:
                    line = json.loads(text)
                except ValueError:  # Torn by a power cut.
                    break
                starts.setdefault(line["source"], position)
                position += len(text)
                if line["status"] == "error":
                    failed.add(line["source"])
        self._kept_bytes = starts.popitem()[1] if starts else 0
        self.done, self.had_errors = frozenset(starts), not failed.isdisjoint(starts)
