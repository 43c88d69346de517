"""A file for each frame: a picture or, to train on ultrasound, the scanner's own samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dermaflow.clinic.export.naming import Naming
from dermaflow.clinic.export.shots import Shot
from dermaflow.clinic.outputs import Cell
from dermaflow.clinic.views import bmode_of
from dermaflow.clinic.words import SIMULATED
from dermaflow.protocols import Scan


def write_pictures(
    shots: Sequence[Shot], folder: Path, naming: Naming
) -> Iterator[dict[str, Cell]]:
    """Lossless, and made from the pixels alone, so that no metadata of a camera's goes along."""
    for shot, stem in _stems(shots, naming):
        pixels, mm_per_pixel = shot.picture()
        comments = PngInfo()
        if shot.origin.simulated:
            comments.add_text("Comment", SIMULATED)
        with (folder / f"{stem}.png").open("xb") as file:
            Image.fromarray(pixels).save(file, "PNG", compress_level=1, pnginfo=comments)
        yield {"file": f"{stem}.png", **naming.row(shot), "mm_per_pixel": mm_per_pixel}


def write_scans(shots: Sequence[Shot], folder: Path, naming: Naming) -> Iterator[dict[str, Cell]]:
    """NumPy files that keep the spacing and frequency, which training needs and a PNG loses."""
    for shot, stem in _stems(shots, naming):
        scan = shot.taken()
        assert isinstance(scan, Scan)
        facts = scan.acquisition.model_dump(exclude={"fault"}, exclude_none=True)
        # A reader can tell RF, IQ and 8-bit brightness from the samples, and nothing else.
        samples = (
            scan.samples if scan.signal in ("rf", "iq") else bmode_of(shot.session, scan).pixels
        )
        with (folder / f"{stem}.npz").open("xb") as file:
            np.savez(file, samples=samples, **facts)
        yield {"file": f"{stem}.npz", **naming.row(shot)}


def _stems(shots: Sequence[Shot], naming: Naming) -> Iterator[tuple[Shot, str]]:
    frames: Counter[tuple[str, str]] = Counter()
    for shot in shots:
        if shot.site and shot.origin.subject:
            what = f"lesion{shot.site.number:02d}_capture{shot.origin.subject.capture:03d}"
        else:
            frames[shot.owner, shot.modality] += 1
            what = f"frame{frames[shot.owner, shot.modality]:06d}"
        yield shot, naming.stem(shot, f"{shot.modality}_{what}")
