"""Frames as PNG files: loose, or as a training set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dermaflow.clinic.export.files import Cell
from dermaflow.clinic.export.naming import Naming
from dermaflow.clinic.export.shots import Shot
from dermaflow.clinic.report.wording import SIMULATED


def write_pictures(
    shots: Sequence[Shot], folder: Path, naming: Naming
) -> Iterator[dict[str, Cell]]:
    """Lossless, and made from the pixels alone, so that no metadata of a camera's goes along."""
    frames: Counter[tuple[str, str]] = Counter()
    for shot in shots:
        if shot.site and shot.origin.subject:
            what = f"lesion{shot.site.number:02d}_capture{shot.origin.subject.capture:03d}"
        else:
            frames[shot.owner, shot.modality] += 1
            what = f"frame{frames[shot.owner, shot.modality]:06d}"
        name = f"{naming.stem(shot, f'{shot.modality}_{what}')}.png"
        pixels, mm_per_pixel = shot.picture()
        comments = PngInfo()
        if shot.origin.simulated:
            comments.add_text("Comment", SIMULATED)
        with (folder / name).open("xb") as file:
            Image.fromarray(pixels).save(file, "PNG", compress_level=1, pnginfo=comments)
        yield {"file": name, **naming.row(shot), "mm_per_pixel": mm_per_pixel}
