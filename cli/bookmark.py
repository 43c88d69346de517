"""Lets `analyze` go on after an interruption. The results themselves say how far it got."""

import json
from pathlib import Path
from typing import Any

import xxhash

from dermaflow.nodes.sinks.results import UNFINISHED, set_aside


class Bookmark:
    """A file that lies in the output folder for as long as the job is unfinished."""

    def __init__(self, out: Path, job: dict[str, Any]) -> None:
        self._results = out / "results.jsonl"
        self._path = out / UNFINISHED
        self._job = xxhash.xxh3_64_hexdigest(json.dumps([str(Path.cwd()), job]).encode())

    def resume(self) -> tuple[frozenset[str], bool]:
        """The files that an earlier try at this same job got through, and whether any had errors.

        The lines of its last file are taken back, since that one may have had more frames.
        """
        if self._path.exists() and self._path.read_text() == self._job and self._results.exists():
            return self._take_stock()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Before the bookmark is laid, or another job's results could be taken for this one's.
        set_aside(self._results)
        self._path.write_text(self._job)
        return frozenset(), False

    def finish(self) -> None:
        self._path.unlink()

    def _take_stock(self) -> tuple[frozenset[str], bool]:
        starts: dict[str, int] = {}
        failed, position = set(), 0
        with self._results.open("r+b") as file:
            for text in file:
                try:
                    line = json.loads(text)
                except ValueError:  # Torn by a power cut.
                    break
                starts.setdefault(line["source"], position)
                position += len(text)
                if line["status"] == "error":
                    failed.add(line["source"])
            file.truncate(starts.popitem()[1] if starts else 0)
        return frozenset(starts), not failed.isdisjoint(starts)
