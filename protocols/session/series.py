"""A session's parts in order. One that has a summary is opened and vetted when first needed."""

from contextlib import ExitStack
from pathlib import Path

from dermaflow.protocols.session.layout import MOST_ROWS, DamageError, SessionError, find_parts
from dermaflow.protocols.session.part import OpenFiles, Part
from dermaflow.protocols.session.summary import Summary


class Series:
    def __init__(self, first: Path, lazy: bool) -> None:
        self.paths = find_parts(first.absolute())
        self.summaries: dict[int, Summary] = {}
        """By each part's number: the one it carries or, without that, one made from its rows."""
        self.ruined: dict[int, SessionError] = {}
        """Why a part cannot be opened, as far as that has been tried."""
        self.empty: set[int] = set()
        """Those whose writer was killed as they took their names."""
        self._parts: dict[int, Part] = {}
        self._files = OpenFiles()
        with ExitStack() as stack:
            stack.callback(self.close)
            self._survey(first, lazy)
            stack.pop_all()
        self.manifest = next(iter(self._parts.values())).manifest

    def close(self) -> None:
        self._files.close()

    def get(self, number: int) -> Part | None:
        """None if it is in `ruined`."""
        if number not in self._parts and number not in self.ruined:
            self._require_readable(self.paths[number])
            stated = self.summaries[number]
            if part := self._vet(number, MOST_ROWS):
                found = part.summary
                if stated == found or (stated.covers(found) and not part.sound.all()):
                    self._parts[number] = part
                else:
                    cause = f"{part.path} is damaged: its summary does not match its rows"
                    self.ruined[number] = DamageError(cause)
        return self._parts.get(number)

    def _require_readable(self, path: Path) -> None:
        """A part that has gone since the session was opened must not pass for a damaged one."""
        self._files.require_open(path)
        try:
            path.open("rb").close()
        except OSError as error:
            raise SessionError(f"{path}: {error.strerror}") from error

    def _survey(self, first: Path, lazy: bool) -> None:
        session, rows = None, 0
        for number, path in self.paths.items():
            summary = Summary.read(path) if lazy and session is not None else None
            fits = summary and (summary.session, summary.part) == (session, number)
            if not (summary and fits and rows + summary.rows <= MOST_ROWS):
                if not (part := self._vet(number, MOST_ROWS - rows)):
                    continue
                self._parts[number], summary = part, part.summary
            if session not in (None, summary.session):
                raise SessionError(f"{path} is not from the same session as {first}")
            if number not in (1, summary.part):
                raise SessionError(
                    f"{path} is part {summary.part} of its session, under a wrong name"
                )
            self.summaries[number] = summary
            session, rows = summary.session, rows + summary.rows
        if not self._parts:
            raise self.ruined[1]

    def _vet(self, number: int, most_rows: int) -> Part | None:
        path = self.paths[number]
        try:
            if number == 1 or number in self.summaries or path.stat().st_size:
                return Part(path, self._files, most_rows)
            self.empty.add(number)
        except SessionError as error:
            self.ruined[number] = error
        except OSError as error:
            self.ruined[number] = SessionError(str(error))
        return None
