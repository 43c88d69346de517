import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from dermaflow.imaging.files import find_files
from dermaflow.nodes.camera.reading import is_frame_file, read_frames
from dermaflow.nodes.session.replay import read_entry
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_companion, is_scan_file, read_scans
from dermaflow.protocols import Failure, Frame, Message, Origin, Scan
from dermaflow.protocols.messages import Modality
from dermaflow.runtime import Output, Source
from dermaflow.runtime.node import printable

Content = Literal[Modality, "session", "unknown"]


class Archive(Source):
    """Reads pictures, videos, ultrasound files and sessions once through, for `analyze`."""

    class Config(ScanSettings):
        paths: tuple[Path, ...]
        """Files and folders. In a folder, files of other kinds are passed over."""
        surveyed: dict[Path, Content] | None = Field(None, exclude=True)
        """The files to read and what each holds, if `paths` have been searched already."""

    config: Config
    frames = Output(Frame)
    scans = Output(Scan)

    def acquire(self) -> None:
        if (files := self.config.surveyed) is None:
            files, _ = survey(self.config, self.host.run.out)
        for done, (path, content) in enumerate(files.items()):
            for message in self._read(path, content):
                self.expect(len(files) - done)
                self.host.send(self._port_for(message), message)

    def _port_for(self, message: Message) -> str:
        modality = message.failed_modality if isinstance(message, Failure) else message.modality
        if modality is None:
            return "frames" if self.frames.wired else "scans"
        return "frames" if modality == "dermoscopy" else "scans"

    def _read(self, path: Path, content: Content) -> Iterator[Message]:
        """The file's frames and, where it stops being readable, a failure."""
        name, numbers, time_ns = printable(path), itertools.count(), 0

        def origin() -> Origin:
            return Origin(source=name, seq=next(numbers), time_ns=time_ns, file=name)

        try:
            time_ns = path.stat().st_mtime_ns
            yield from self._messages(path, content, origin)
        except Exception as error:  # One file, however strange, must not end the rest.
            reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            yield Failure(
                origin=origin(),
                node=self.host.name,
                reason=printable(reason or repr(error)),
                failed_modality=None if content in ("session", "unknown") else content,
            )

    def _messages(
        self, path: Path, content: Content, origin: Callable[[], Origin]
    ) -> Iterator[Message]:
        if content == "dermoscopy":
            return read_frames(path, origin)
        if content == "ultrasound":
            return read_scans(path, self.config, origin)
        if content == "session":
            return _read_session(path)
        if path.is_dir():
            raise ValueError("no permission to read this folder")
        raise ValueError("not a picture, video, ultrasound file or session, going by its name")


def survey(config: Archive.Config, out: Path) -> tuple[dict[Path, Content], list[Path]]:
    """Every file to be read, with what it seems to hold; and those of other kinds."""
    found: dict[Path, Content] = {}
    others = []
    drawn = (out / "pictures").absolute()
    for given in config.paths:
        for path in find_files([given]) if given.is_dir() else [given]:
            content = _content(path, config)
            named = path.is_dir() or (path == given and not (path.exists() and is_companion(path)))
            if named or (content != "unknown" and drawn not in path.absolute().parents):
                found[path] = content
            elif not (is_companion(path) or drawn.parent in path.absolute().parents):
                others.append(path)
    sessions = [path for path, content in found.items() if content == "session"]
    if sessions:
        from dermaflow.protocols.session.layout import find_parts

        for later in {part for first in sessions for part in [*find_parts(first).values()][1:]}:
            found.pop(later, None)
    return found, others


def _content(path: Path, settings: ScanSettings) -> Content:
    with suppress(OSError, ValueError):  # Reading it will say what is wrong.
        if path.suffix.lower() in (".h5", ".hdf5"):
            from dermaflow.protocols.session.reader import is_session

            if is_session(path):
                return "session"
        if is_scan_file(path, settings):
            return "ultrasound"
    return "dermoscopy" if is_frame_file(path) else "unknown"


def _read_session(path: Path) -> Iterator[Message]:
    from dermaflow.protocols.session import Session

    with Session(path) as session:
        kinds = session.manifest.streams
        captures = [name for name in kinds if kinds[name] in (Frame.__name__, Scan.__name__)]
        for entry in map(session.entry, session.select(captures)):
            message = read_entry(session, entry)
            origin = message.origin.model_copy(update={"source": printable(path)})
            yield message.model_copy(update={"origin": origin})
        session.require_whole()
