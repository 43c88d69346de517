"""Labelled ultrasound: sessions, scanner files or pictures, in a table or a folder per class."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TypeVar, cast

import numpy as np
import xxhash

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files, suffix_of
from dermaflow.imaging.names import fold, locate
from dermaflow.imaging.tables import Table, read_table
from dermaflow.imaging.ultrasound.bmode import RANGE_DB, to_bmode
from dermaflow.imaging.ultrasound.echoes import Echoes, Grey, depth_step_mm, frequency_of
from dermaflow.imaging.ultrasound.formats.files import (
    SCAN_SUFFIXES,
    is_companion,
    parts,
    read_echoes,
)
from dermaflow.imaging.ultrasound.measure import measure, why_not_measurable
from dermaflow.models.card import BENIGN, MALIGNANT
from dermaflow.protocols import Scan
from dermaflow.protocols.session import Session
from dermaflow.protocols.session.layout import find_parts
from dermaflow.protocols.session.reader import is_session
from dermaflow.training.datasets import splits
from dermaflow.training.datasets.diagnoses import any_class
from dermaflow.training.samples import Sample

T = TypeVar("T")

FILE_COLUMNS = ("file", "image", "session", "path", "filename", "file_name")
LABEL_COLUMNS = ("label", "class", "diagnosis")
HARMLESS = (*BENIGN, "NORMAL", "HEALTHY", "CYST", "LIPOMA", "SCAR")
FRAMES_PER_FILE = 8
CANDIDATES = 32


@dataclass(frozen=True)
class Frame:
    pixels: Grey
    simulated: bool
    high_frequency: bool | None
    """Whether it is a high-frequency scan of skin. None if the frame does not show."""
    has_lesion: bool


@dataclass(frozen=True)
class Recording(Sample):
    """One labelled file. All its frames share the label, and stay in one split."""

    tissue: str | None = None
    simulated: bool = False

    def frames(self) -> list[Frame]:
        """A few frames from all through the file: those that show a lesion, if any do."""
        try:
            frames = [_frame(*each) for each in _candidates(self.path)]
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error
        if not frames:
            raise ValueError(f"{self.path} holds no ultrasound frames")
        return _spread([frame for frame in frames if frame.has_lesion] or frames, FRAMES_PER_FILE)


def read_recordings(data: Path) -> list[Recording]:
    """Every labelled file under `data`, each in a split."""
    files = find_files([data])
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    if tables:
        read = (read_table(table, FILE_COLUMNS, ("lesion_id", "patient_id")) for table in tables)
        listed = [each for table in read for each in _listed(table)]
    else:
        listed = list(_in_folders(data, files))
    if not listed:
        raise ValueError(
            f"{data} holds no labelled ultrasound: give a table with the columns file and label, "
            "or a folder for each class"
        )
    labels: dict[str, Sample] = {}
    for each in listed:
        if each.label not in (*MALIGNANT, *HARMLESS):
            # It would count as benign, and so teach the model to clear what may be a cancer.
            raise ValueError(
                f"{each.path} is labelled {each.label!r}, which is known neither as malignant nor "
                f"as benign: use one of {', '.join((*MALIGNANT, *HARMLESS))}"
            )
        if (first := labels.setdefault(each.digest, each)).label != each.label:
            raise ValueError(f"{each.path} is {each.label}, but is {first.label} as {first.path}")
    return cast(list[Recording], splits.complete(splits.group(listed)))


def _listed(table: Table) -> Iterator[Recording]:
    file, label = (
        next((name for name in names if name in table), names[0])
        for names in (FILE_COLUMNS, LABEL_COLUMNS)
    )
    cells = zip(table.rows, table.texts(file), table.texts(label), strict=True)
    for index, (row, name, diagnosis) in enumerate(cells):
        if not (known := any_class(diagnosis)):
            continue
        path = locate(table.path.parent / PureWindowsPath(name).as_posix())
        if not path.is_file():
            raise table.error(index, file, "is not a file; paths start from the table's folder")
        split = splits.split_name(row.get("split", ""))
        if row.get("split") and not split:
            raise table.error(index, "split", "is not train, val or test")
        yield Recording(
            path,
            known,
            lesion=row.get("lesion_id") or row.get("lesion"),
            patient=row.get("patient_id") or row.get("patient"),
            split=split,
            digest=_digest(path),
            tissue=fold(row.get("tissue", "")).rstrip(".") or None,
            simulated=row.get("simulated", "").casefold() not in ("", "0", "no", "n", "false"),
        )


def _in_folders(root: Path, files: list[Path]) -> Iterator[Recording]:
    sessions = [file for file in files if file.suffix.lower() == ".h5" and is_session(file)]
    later_parts = {part for first in sessions for part in [*find_parts(first).values()][1:]}
    for path in files:
        if suffix_of(path) not in SCAN_SUFFIXES | PICTURE_SUFFIXES or is_companion(path):
            continue
        folders = path.relative_to(root).parts[:-1]
        names = [name for name in folders if not splits.split_name(name)]
        if path not in later_parts and names and (label := any_class(names[0])):
            split = next(filter(None, map(splits.split_name, folders)), None)
            # A folder inside a class's folder is one patient's.
            patient = names[1] if len(names) > 1 else None
            yield Recording(path, label, patient=patient, split=split, digest=_digest(path))


def _candidates(path: Path) -> Iterator[tuple[Echoes, bool]]:
    """Frames from all through the file, and whether each is simulated."""
    if not is_session(path):
        yield from ((echoes, False) for echoes in _thinned(read_echoes(path)))
        return
    with Session(path) as session:
        streams = [name for name, kind in session.manifest.streams.items() if kind == "Scan"]
        for position in _spread(list(session.select(streams)), CANDIDATES):
            if isinstance(scan := session.entry(position).message(), Scan):
                made = scan.acquisition.model_dump(exclude={"sound_speed_m_s"})
                yield Echoes(scan.samples, scan.signal, **made), scan.origin.simulated


def _frame(echoes: Echoes, simulated: bool) -> Frame:
    pixels, cycles = to_bmode(echoes.samples, echoes.signal)
    sample_mm = echoes.sample_mm
    if not sample_mm and echoes.sampling_mhz:
        sample_mm = depth_step_mm(echoes.sampling_mhz)
    frequency_mhz = frequency_of(echoes.frequency_mhz, cycles, sample_mm)
    if not sample_mm or why_not_measurable(sample_mm, frequency_mhz):
        return Frame(pixels, simulated, False if sample_mm and frequency_mhz else None, False)
    if not (section := measure(pixels, sample_mm, echoes.line_mm, RANGE_DB)):
        return Frame(pixels, simulated, None, False)
    return Frame(pixels, simulated, section.is_skin, bool(section.lesions))


def _spread(items: list[T], count: int) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]


def _thinned(frames: Iterable[Echoes]) -> list[Echoes]:
    """Evenly spaced frames of a stream of unknown length, without holding all of it."""
    kept: list[Echoes] = []
    stride = 1
    for number, frame in enumerate(frames):
        if number % stride == 0:
            kept.append(frame)
        if len(kept) > CANDIDATES:
            kept, stride = kept[::2], 2 * stride
    return kept


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_64()
    for part in filter(Path.is_file, parts(path)):
        with part.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    return digest.hexdigest()
