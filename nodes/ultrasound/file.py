"""Ultrasound files, played as a probe."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from pydantic import Field

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files
from dermaflow.nodes.playlist import Playlist
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_scan_file, read_scans
from dermaflow.protocols import Scan
from dermaflow.runtime import Feed, Output, SettingError, Source


class File(Source):
    """Plays an ultrasound file, or a folder of them, as a probe."""

    class Config(ScanSettings):
        path: Path
        """A file or a folder."""
        fps: float = Field(10, gt=0, le=1000)
        """Frames a second."""
        loop: bool = False
        """Whether to start again at the end."""

    config: Config
    scans = Output(Scan)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        if not config.path.expanduser().exists():
            raise SettingError("path", f"there is no file or folder {config.path}")

    def start(self) -> None:
        self.check(self.config, {})
        path = self.config.path.expanduser()
        self._files = [path]
        if path.is_dir():
            found = find_files([path])
            self._files = [file for file in found if is_scan_file(file, self.config)] or [
                file for file in found if file.suffix.lower() in PICTURE_SUFFIXES
            ]
        if not self._files:
            raise SettingError("path", f"{path} holds no ultrasound files")

    def acquire(self) -> None:
        playlist, ticks = Playlist(self, self._files), self.pace(self.config.fps)
        next(ticks)
        while self._play(playlist, ticks) and self.config.loop:
            pass

    def _play(self, playlist: Playlist, ticks: Iterator[None]) -> bool:
        """One pass over the files. Returns whether any frame could be read."""
        played = playlist.resumed
        for file in playlist.files():
            for scan in playlist.read(file, self._scans_in(file)):
                self.scans.send(scan)
                played = True
                next(ticks)
        return played

    def _scans_in(self, file: Path) -> Iterator[Scan]:
        yield from read_scans(file, self.config, partial(self.origin, file))
