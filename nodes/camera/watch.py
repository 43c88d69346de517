from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import Field

from dermaflow.nodes.camera.reading import is_frame_file, read_frames
from dermaflow.nodes.watching import Watcher, WatchSettings
from dermaflow.protocols import Frame, Origin
from dermaflow.runtime import Output


class WatchedCamera(Watcher):
    """Reads each photo or video that appears in a folder, once it is complete."""

    class Config(WatchSettings):
        fps: float = Field(2, gt=0, le=1000)
        """The pace at which frames are played."""

    frames = Output(Frame)

    def reads(self, path: Path) -> bool:
        return is_frame_file(path)

    def read(self, path: Path, origin: Callable[[], Origin]) -> Iterator[Frame]:
        return read_frames(path, origin)
