"""How often the quality gate rejects fit and unfit pictures, and how long it takes.

    python benchmarks/quality.py DATA [--split val] [--others FOLDER]

DATA holds dermoscopy/, spectra/ and ultrasound/. docs/quality.md has the results.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from dermaflow.imaging.camera.simulator import Dermatoscope
from dermaflow.imaging.pictures import PICTURE_SUFFIXES, find_files, load_picture
from dermaflow.imaging.quality.gate import NETWORK, Gate
from dermaflow.imaging.save import Enhancer
from dermaflow.imaging.tables import read_table
from dermaflow.models.session import open_network
from dermaflow.training.quality import effects, examples
from dermaflow.training.quality.effects import Rgb


def widescreen(rgb: Rgb) -> Rgb:
    spare = (len(rgb) - rgb.shape[1] * 9 // 16) // 2
    return cv2.resize(rgb[spare : len(rgb) - spare], (1920, 1080), interpolation=cv2.INTER_CUBIC)


def half_covered(rgb: Rgb) -> Rgb:
    return rgb * (np.arange(rgb.shape[1]) > rgb.shape[1] // 2)[:, None]


def changes(tones: np.ndarray, rng: np.random.Generator) -> dict[str, Callable[[Rgb], Rgb]]:
    dark = tones[: len(tones) // 100]
    return {
        "fit: enlarged to 1080p, 16:9": widescreen,
        "fit: dark ring": lambda rgb: effects.ringed(rgb, 0.95),
        "fit: grey ring": lambda rgb: effects.flared(effects.ringed(widescreen(rgb), 1), 35),
        "fit: small, off centre": lambda rgb: effects.inset(rgb, rng),
        "fit: noise 5, JPEG 30": lambda rgb: effects.compressed(effects.noisy(rgb, rng, 5), 30),
        "fit: darkest 1% of skin": lambda rgb: effects.toned(rgb, rng.choice(dark)),
        "fit: the darkest skin": lambda rgb: effects.toned(rgb, tones[0]),
        "defocus 2": lambda rgb: effects.defocused(rgb, 2),
        "defocus 3": lambda rgb: effects.defocused(rgb, 3),
        "defocus 5": lambda rgb: effects.defocused(rgb, 5),
        "defocus 5, noise 3": lambda rgb: effects.noisy(effects.defocused(rgb, 5), rng, 3),
        "defocus 20": lambda rgb: effects.defocused(rgb, 20),
        "motion 15": lambda rgb: effects.smeared(rgb, 15, rng.uniform(0, np.pi)),
        "motion 30": lambda rgb: effects.smeared(rgb, 30, rng.uniform(0, np.pi)),
        "glare over 5%": lambda rgb: effects.with_glare(rgb, rng, 0.05),
        "glare over 20%": lambda rgb: effects.with_glare(rgb, rng, 0.2),
        "levels x 2": lambda rgb: effects.scaled(rgb, 2),
        "levels x 0.2": lambda rgb: effects.scaled(rgb, 0.2),
        "half covered": half_covered,
        "rendered by SAVE": Enhancer.default().enhance,
    }


def pictures_in(*folders: object) -> Iterator[Rgb]:
    for file in find_files(map(str, folders), PICTURE_SUFFIXES):
        with suppress(ValueError):
            if min((rgb := load_picture(file)).shape[:2]) >= 100:
                yield rgb


def simulated_frames() -> Iterator[Rgb]:
    scope = Dermatoscope(1920, 1080, dwell_s=1)
    for lesion in range(42):  # Every kind on every tone.
        scope.render(lesion + 0.5, frame := np.empty((1080, 1920, 3), np.uint8))
        yield frame
    scope.close()


def tally(gate: Gate, name: str, pictures: Iterable[Rgb]) -> None:
    problems = [gate.judge(rgb).problem for rgb in pictures]
    reasons = Counter(problem.split(":")[0] for problem in problems if problem)
    told = "; ".join(f"{reason} {count}" for reason, count in reasons.most_common(3))
    print(f"{name:32} {len(problems):5} {reasons.total() / len(problems):8.1%}  {told}", flush=True)


def time_gate(gate: Gate) -> None:
    frame = next(simulated_frames())
    for size in ((600, 450), (1920, 1080), (6000, 4000)):
        rgb, times = cv2.resize(frame, size), []
        for _ in range(100):
            start = time.process_time()
            gate.judge(rgb)
            times.append(1e3 * (time.process_time() - start))
        print(f"{size}: median {np.median(times):.1f} ms of CPU")


def main(
    data: Annotated[Path | None, typer.Argument(help="Without it, only the timing is run.")] = None,
    split: str = "val",
    others: Path | None = None,
) -> None:
    cv2.setNumThreads(1)
    gate = Gate(open_network(NETWORK, threads=1))
    time_gate(gate)
    if not data:
        return

    rng = np.random.default_rng(0)
    paths = examples.dermoscopy_files(data / "dermoscopy", split)
    real = {path.stem: load_picture(path) for path in paths}
    print(f"\n{'pictures':32} {'count':>5} {'rejected':>8}  the operator is told")
    tally(gate, f"real: {split}", real.values())
    labels = [
        row for row in read_table(data / "dermoscopy/labels.csv").rows if row["image"] in real
    ]
    for column in ("collection", "skin_tone"):
        for value in sorted({row[column] for row in labels} - {""}):
            group = (real[row["image"]] for row in labels if row[column] == value)
            tally(gate, f"  {column} {value}", group)
    tally(gate, "real: full-size originals", pictures_in(data / "dermoscopy/originals"))
    beside = (examples.skin_beside_lesion(path, real[path.stem]) for path in paths)
    tally(gate, "real: plain skin", (rgb for rgb in beside if rgb is not None))
    tally(gate, "simulator", simulated_frames())

    some = [effects.resized(rgb) for rgb in list(real.values())[:: len(real) // 250]]
    for name, change in changes(effects.skin_colours(data / "spectra/skin_issa.csv"), rng).items():
        tally(gate, name, map(change, some))

    # Nothing from these sources is seen in fitting.
    samples = files("skimage") / "data", files("sklearn") / "datasets/images"
    unseen = {
        "library samples": list(
            pictures_in(*samples, files("matplotlib") / "mpl-data/sample_data")
        ),
        "colour chart photos": list(pictures_in(data / "spectra/chart_photos")),
        "ultrasound": list(pictures_in(data / "ultrasound/breast_standin/images"))[:100],
        "others": [effects.resized(rgb, 900) for rgb in pictures_in(others)] if others else [],
    }
    for name, pictures in filter(lambda pair: pair[1], unseen.items()):
        tally(gate, f"not skin: {name}", pictures)
        parts = (effects.cropped(rgb, rng, 0.3) for rgb in pictures for _ in range(5))
        tally(gate, "  parts of them", parts)


if __name__ == "__main__":
    typer.run(main)
