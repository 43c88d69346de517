"""Reads a session: closed, killed, or still being written."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from dermaflow.protocols import wire
from dermaflow.protocols.messages import Event, Message, Origin
from dermaflow.protocols.session.layout import (
    EVENTS,
    FORMAT,
    FORMAT_VERSION,
    ROW,
    Contents,
    Manifest,
    SessionError,
    find_parts,
)


@dataclass(frozen=True)
class Entry:
    """One row of the index. Nothing else is read until it is asked for."""

    stream: int
    time_ns: int
    part: "Part"
    number: int

    def stored(self) -> tuple[bytes, NDArray[np.uint8]]:
        """The row's JSON and array bytes, once they have matched their digest."""
        _, _, json_at, json_size, at, size, expected = self.part.rows[self.number].item()
        damaged = SessionError(f"{self.part.path}: row {self.number} is damaged")
        try:
            text: bytes = self.part.json[json_at : json_at + json_size].tobytes()
            data: NDArray[np.uint8] = self.part.arrays[at : at + size]
        except (OSError, OverflowError) as error:
            raise damaged from error
        digest = xxhash.xxh3_64(text)
        digest.update(data.data)
        if digest.intdigest() != expected:
            raise damaged
        return text, data

    def origin(self) -> Origin:
        return Origin.model_validate(json.loads(self.stored()[0].splitlines()[1])["origin"])

    def message(self) -> Message:
        text, data = self.stored()
        first_line, _, second_line = text.partition(b"\n")
        contents, arrays, at = Contents.model_validate_json(first_line), [], 0
        for layout in contents.arrays:
            # An array that follows one of odd length needs a copy to be aligned.
            arrays.append(np.require(layout.view(data.data[at : at + layout.nbytes]), None, "A"))
            at += layout.nbytes
        return wire.combine(contents.kind, second_line, arrays)


def is_session(path: Path) -> bool:
    with suppress(OSError), h5py.File(path, "r", swmr=True) as file:
        return bool(file.attrs.get("format") == FORMAT)
    return False


class Part:
    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path = path
        if not h5py.is_hdf5(path):
            raise SessionError(f"{path} is not a dermaflow session: it is not an HDF5 file")
        try:
            file = files.enter_context(h5py.File(path, "r", swmr=True, rdcc_nbytes=0))
            if file.attrs.get("format") != FORMAT:
                raise SessionError(f"{path} is an HDF5 file, but not a dermaflow session")
            if (version := file.attrs["version"]) > FORMAT_VERSION:
                raise SessionError(f"{path} has format version {version}: upgrade dermaflow")
            self.number = int(file.attrs["part"])
            self.manifest = Manifest.model_validate_json(file.attrs["manifest"])
            # The index first: whatever it points to was written before it.
            self.rows: NDArray[np.void] = self._dataset(file, "index", ROW)[:]
            self.json = self._dataset(file, "json", np.dtype(np.uint8))
            self.arrays = self._dataset(file, "arrays", np.dtype(np.uint8))
        except (OSError, KeyError, RuntimeError) as error:
            raise SessionError(f"{path} is damaged: {error}") from error

    @property
    def ending(self) -> str | None:
        """The kind of event that closed it: `end` or `continued`."""
        with suppress(SessionError, IndexError):
            if self.rows[-1]["stream"] == EVENTS:
                last = Entry(EVENTS, 0, self, len(self.rows) - 1)
                kind = Event.model_validate_json(last.stored()[0]).kind
                return kind if kind in ("end", "continued") else None
        return None

    def _dataset(self, file: h5py.File, name: str, dtype: np.dtype[np.generic]) -> h5py.Dataset:
        """Refuses HDF5's ways of reaching into other files, and sizes that the file cannot hold."""
        if isinstance(file.get(name, getlink=True), h5py.HardLink):
            dataset = file[name]
            if (
                isinstance(dataset, h5py.Dataset)
                and (dataset.dtype, dataset.ndim) == (dtype, 1)
                and not (dataset.external or dataset.is_virtual)
                and not dataset.id.get_create_plist().get_nfilters()
                and dataset.nbytes <= 2 * self.path.stat().st_size + (1 << 30)
            ):
                return dataset
        raise SessionError(f"{self.path} is damaged: /{name} is not as dermaflow writes it")


class Session:
    """A recording, named by its first file.

    with Session("exam.h5") as session:
        for stream, message in session.messages(["probe.scans"]): ...
    """

    def __init__(self, path: Path | str) -> None:
        path = Path(path)
        if not path.is_file():
            raise SessionError(f"there is no file {path}")
        with ExitStack() as files:
            self.parts = [Part(path, files)]
            self.manifest = self.parts[0].manifest
            self._ruined = set()
            for number, later in list(find_parts(path).items())[1:]:
                try:
                    if later.stat().st_size:  # Or it was killed as it took its name.
                        self.parts.append(Part(later, files))
                except SessionError:
                    self._ruined.add(number)
            for part in self.parts:
                if part.manifest.id != self.manifest.id:
                    raise SessionError(f"{part.path} is not from the same session as {path}")
            self._files = files.pop_all()
        self.streams = list(self.manifest.streams)
        self._rows = np.concatenate([part.rows for part in self.parts])
        self._first_rows = np.cumsum([0, *(len(part.rows) for part in self.parts)])
        times = self._rows["time_ns"][self._rows["stream"] != EVENTS]
        self.start_ns = int(times.min()) if len(times) else 0
        self.duration_s = (int(times.max()) - self.start_ns) / 1e9 if len(times) else 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def select(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> NDArray[np.intp]:
        """Positions for `entry`, in order of capture. Seconds count from the first message."""
        names = self.streams if streams is None else streams
        for name in set(names) - set(self.streams):
            raise SessionError(f"no stream {name!r}: the session has {', '.join(self.streams)}")
        seconds = (self._rows["time_ns"] - self.start_ns) / 1e9
        chosen = np.isin(self._rows["stream"], [self.streams.index(name) for name in names])
        chosen &= (seconds >= from_s) & (seconds < (np.inf if to_s is None else to_s))
        positions = np.flatnonzero(chosen)
        return positions[np.argsort(self._rows["time_ns"][positions], kind="stable")]

    def at(self, time_ns: int, streams: Collection[str]) -> list[int]:
        """The positions of the messages that were captured at exactly this time."""
        numbers = [self.streams.index(name) for name in streams]
        chosen = (self._rows["time_ns"] == time_ns) & np.isin(self._rows["stream"], numbers)
        return np.flatnonzero(chosen).tolist()

    def streams_of(self, kind: type[Message]) -> list[str]:
        kinds = self.manifest.streams
        return [name for name in kinds if issubclass(Message.kinds.get(kinds[name], Message), kind)]

    def entry(self, position: int | np.integer) -> Entry:
        part = int(np.searchsorted(self._first_rows, position, side="right")) - 1
        stream, time_ns, *_ = self._rows[position].item()
        return Entry(stream, time_ns, self.parts[part], int(position - self._first_rows[part]))

    def entries(self) -> Iterator[Entry]:
        """Every row, events too, in the order written."""
        return map(self.entry, range(len(self._rows)))

    def messages(
        self, streams: Collection[str] | None = None, from_s: float = 0, to_s: float | None = None
    ) -> Iterator[tuple[str, Message]]:
        for entry in map(self.entry, self.select(streams, from_s, to_s)):
            yield self.streams[entry.stream], entry.message()

    def count(self, stream: str) -> int:
        return int(np.count_nonzero(self._rows["stream"] == self.streams.index(stream)))

    def dropped(self, stream: str) -> int:
        """Messages that were sent to the recorder and are not in the session."""
        gaps = [event.facts for event in self.events if event.kind == "gap"]
        return sum(int(str(gap["count"])) for gap in gaps if gap["stream"] == stream)

    def is_simulated(self, stream: str) -> bool:
        for entry in map(self.entry, self.select([stream])):
            with suppress(SessionError):
                return entry.origin().simulated
        return False

    @cached_property
    def events(self) -> list[Event]:
        """The events that are whole. `Entry.stored` tells of any that is not."""
        events = []
        for entry in map(self.entry, np.flatnonzero(self._rows["stream"] == EVENTS)):
            with suppress(SessionError):
                events.append(Event.model_validate_json(entry.stored()[0]))
        return events

    @property
    def closed(self) -> bool:
        """False if a recorder was killed, or is still at work."""
        return all(part.ending for part in self.parts)

    @property
    def missing_parts(self) -> list[int]:
        """The parts that are not there, or cannot be opened."""
        following = {part.number + 1 for part in self.parts if part.ending == "continued"}
        on_disk = set(find_parts(self.parts[0].path))
        absent = set(range(1, max(on_disk | following) + 1)) - on_disk
        return sorted(absent | self._ruined)
