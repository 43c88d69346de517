"""How well lesions are found and measured in simulated skin.

    python benchmarks/ultrasound_accuracy.py [--settings tuning|held-out] [--frames N]

The method was developed on `tuning`. `held-out` has other probes, shapes and seeds.
"""

import argparse
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from dermaflow.imaging.ultrasound.blocks import published_map
from dermaflow.imaging.ultrasound.bmode import RANGE_DB, to_bmode
from dermaflow.imaging.ultrasound.measure import measure
from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import Probe, scan

# Frequency and sampling rate in MHz, line spacing and beam width in mm.
PROBES = {
    "tuning": [(50, 200, 0.033, 0.08), (50, 160, 0.025, 0.12), (25, 100, 0.04, 0.18)],
    "held-out": [(50, 180, 0.036, 0.1), (35, 125, 0.03, 0.15), (70, 220, 0.022, 0.06)],
}
WIDEST_AT = {"tuning": (0, 0.3, 0.5), "held-out": (0.1, 0.2, 0.4)}
KINDS = ("lesion", "healthy", "deep", "no contact")


def case(settings: str, kind: str, number: int) -> tuple[Skin | None, Probe, np.ndarray]:
    rng = np.random.default_rng([list(PROBES).index(settings), KINDS.index(kind), number])
    between = rng.uniform
    frequency, sampling, pitch, beam = PROBES[settings][number % 3]
    surface = between(0.35, 1.1)
    # Tissue is as lossy at any frequency; the operator's depth gain makes up a part of the loss.
    attenuation = between(0.4, 1.2)
    probe = Probe(
        frequency_mhz=frequency,
        sampling_mhz=sampling,
        line_mm=pitch,
        beam_mm=beam,
        bandwidth=between(0.45, 0.75),
        focus_mm=between(1, 2),
        gain_db_per_mm=between(0, 0.7) * attenuation * frequency / 5,
        noise_db=between(-50, -34),
        membrane_mm=between(0.05, surface - 0.25) if rng.random() < 0.8 else None,
        membrane_db=between(0, 22),
        reverberation_db=between(-40, -12),
    )
    skin = Skin(
        surface_mm=surface,
        tilt=between(-0.04, 0.04),
        curvature_per_mm=between(-0.005, 0.025),
        ripple_mm=between(0, 0.025),
        epidermis_mm=between(0.05, 0.12),
        epidermis_db=between(4, 16),
        dermis_mm=between(1.0, 2.4),
        band_db=min(between(-5, 5), 0),
        undulation_mm=between(0.02, 0.1),
        mottle_db=between(0.3, 1.8),
        attenuation=attenuation,
        fat_db=between(-20, -7),
        follicles=int(rng.integers(5)),
        follicle_mm=between(0.1, 0.3),
        bubbles=int(rng.integers(6)),
        seed=int(rng.integers(2**31)),
    )
    depth = skin.epidermis_mm + max(between(-0.5, 0.35), 0)
    room = min(skin.dermis_mm, probe.samples * probe.sample_mm - surface - 1) - depth - 0.2
    width = between(1.5, 0.8 * probe.lines * pitch)
    raised = min(max(between(-1.5, 0.7), 0), width / 8)
    tumour = Tumour(
        centre_mm=between(-0.4, 0.4) * (probe.lines * pitch - width),
        width_mm=width,
        depth_mm=depth,
        thickness_mm=raised
        + (between(0.25, room) if kind == "lesion" else skin.dermis_mm + between(0.2, 2)),
        raised_mm=raised,
        level_db=between(-26, -11),
        attenuation=attenuation * between(0.5, 1.4),
        widest_at=rng.choice(WIDEST_AT[settings]),
        lobes=between(0, 0.1),
        phase=between(0, 7),
    )
    if kind in ("lesion", "deep"):
        skin = replace(skin, surface_mm=surface + raised, tumours=(tumour,))
    touched = None if kind == "no contact" else skin
    return touched, probe, scan(touched, probe, rng)


@dataclass
class Score:
    """Collects frames from any simulator. A missed lesion counts with its whole size as error."""

    dice: list[float] = field(default_factory=list)
    published_dice: list[float] = field(default_factory=list)
    errors_mm: list[np.ndarray] = field(default_factory=list)
    clean: list[bool] = field(default_factory=list)
    unqualified: list[bool] = field(default_factory=list)

    def add(self, rf, truth, surface_rows, sample_mm: float, line_mm: float) -> None:
        pixels, _ = to_bmode(rf)
        section = measure(pixels, sample_mm, line_mm, RANGE_DB)
        if not truth.any():
            self.clean.append(section is not None and not section.lesions)
            return
        columns = truth.any(axis=0)
        actual = np.array(
            [
                truth.sum(axis=0).max() * sample_mm,
                (truth.argmax(axis=0) - surface_rows)[columns].min() * sample_mm,
                columns.sum() * line_mm,
            ]
        )
        found, mask = np.zeros(3), np.zeros_like(truth)
        lesion = section.lesions[0] if section and section.lesions else None
        if lesion:
            found = np.array([lesion.thickness_mm, lesion.depth_mm, lesion.width_mm])
            mask = cv2.resize(section.mask, truth.shape[::-1]) > 127
        self.errors_mm.append(found - actual)
        self.unqualified.append(bool(lesion and lesion.floor_seen))
        self.dice.append(_dice(mask, truth))
        blocks = np.kron(published_map(pixels, 16), np.ones((16, 16), bool))
        self.published_dice.append(_dice(blocks[: len(truth), : truth.shape[1]], truth))

    def report(self) -> None:
        print(f"{len(self.dice)} frames with a lesion, {len(self.clean)} healthy")
        print(
            f"Dice, mean: {np.mean(self.dice):.3f} (published: {np.mean(self.published_dice):.3f})"
        )
        for name, errors in zip(
            ("thickness", "depth", "width"), np.array(self.errors_mm).T, strict=True
        ):
            median, p95 = np.percentile(np.abs(errors), [50, 95])
            bias = np.median(errors)
            print(f"{name} error, mm: median {median:.3f}, p95 {p95:.3f}, bias {bias:+.3f}")
        print(f"lesions found with their floor: {np.mean(self.unqualified):.1%}")
        print(f"healthy frames with no lesion: {np.mean(self.clean):.1%}")


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", choices=PROBES, default="held-out")
    parser.add_argument("--frames", type=int, default=300, help="of each kind")
    arguments = parser.parse_args()

    score, outcomes, rejected = Score(), [], []
    for number in range(arguments.frames):
        for kind in KINDS:
            skin, probe, rf = case(arguments.settings, kind, number)
            z, x = probe.grid
            if kind in ("lesion", "healthy"):
                rows = skin.surface(x) / probe.sample_mm
                score.add(rf, skin.lesion_mask(z, x), rows, probe.sample_mm, probe.line_mm)
                continue
            section = measure(to_bmode(rf)[0], probe.sample_mm, probe.line_mm, RANGE_DB)
            if kind == "deep":
                outcomes.append(deep_outcome(section, skin.tumours[0], x))
            else:
                rejected.append(section is None)
    score.report()
    shares = (
        f"{name} {outcomes.count(name) / len(outcomes):.1%}" for name in sorted(set(outcomes))
    )
    print("lesions through the dermis:", ", ".join(shares))
    print(f"frames without contact rejected: {np.mean(rejected):.1%}")


def deep_outcome(section, tumour: Tumour, x: np.ndarray) -> str:
    if section is None or section.doubt:
        return "rejected or in doubt"
    if not section.lesions:
        return "missed"
    top, floor = tumour.bounds(x)
    error = section.lesions[0].thickness_mm - (floor - top).max()
    if not section.lesions[0].floor_seen:
        return "true lower bound" if error < 0.15 else "false lower bound"
    return "within 0.15 mm" if abs(error) < 0.15 else "wrong"


if __name__ == "__main__":
    main()
