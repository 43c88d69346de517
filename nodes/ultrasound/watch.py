from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dermaflow.imaging.files import PICTURE_SUFFIXES
from dermaflow.imaging.ultrasound.formats import files
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_scan_file, read_scans
from dermaflow.nodes.watching import Watcher, WatchSettings
from dermaflow.protocols import Origin, Scan
from dermaflow.runtime import Output


class Watch(Watcher):
    """Reads each ultrasound file that appears in a folder, once it is complete."""

    class Config(WatchSettings, ScanSettings):
        pass

    config: Config
    scans = Output(Scan)

    def reads(self, path: Path) -> bool:
        return path.suffix.lower() in PICTURE_SUFFIXES or is_scan_file(path, self.config)

    def read(self, path: Path, origin: Callable[[], Origin]) -> Iterator[Scan]:
        return read_scans(path, self.config, origin)

    def parts(self, path: Path) -> Iterable[Path]:
        return files.parts(path)
