from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, count
from pathlib import Path

from pydantic import Field

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files
from dermaflow.nodes.camera.reading import read_picture
from dermaflow.nodes.playlist import Playlist
from dermaflow.protocols import Frame
from dermaflow.runtime import Feed, Output, SettingError, Settings, Source


class FolderCamera(Source):
    """Plays the pictures in a folder, and in the folders below it, as if from a camera."""

    class Config(Settings):
        path: Path
        """The folder, or one picture."""
        fps: float = Field(2, gt=0, le=1000)
        """Pictures a second. The run is live: a node that cannot keep up skips some."""
        loop: bool = False
        """Start again after the last picture, instead of ending the run."""

    config: Config
    frames = Output(Frame)

    @classmethod
    def check(cls, config: Config, feeds: Mapping[str, list[Feed]]) -> None:
        _pictures_in(config.path)

    def start(self) -> None:
        self._files = _pictures_in(self.config.path)
        self.describe(pictures=len(self._files), fps=self.config.fps)
        if not self.config.loop:
            self.expect(len(self._files))

    def acquire(self) -> None:
        playlist = Playlist(self, self._files)
        files = chain.from_iterable(
            playlist.files() for _ in (count() if self.config.loop else [0])
        )
        for file, _ in zip(files, self.pace(self.config.fps), strict=False):
            for frame in playlist.read(file, self._read(file)):
                self.frames.send(frame)

    def _read(self, file: Path) -> Iterator[Frame]:
        yield read_picture(file, partial(self.origin, file))


def _pictures_in(folder: Path) -> list[Path]:
    try:
        files = find_files([folder.expanduser()], PICTURE_SUFFIXES)
    except OSError as error:
        raise SettingError("path", f"{error.filename}: {error.strerror}") from error
    if not files:
        raise SettingError("path", f"there are no pictures in {folder}")
    return files
