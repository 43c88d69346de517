"""A single focused transducer that is swept across a phantom, behind a membrane and water."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.bmode import DB_PER_NEPER
from dermaflow.imaging.ultrasound.echoes import SOFT_TISSUE_M_S, Floats, depth_step_mm
from dermaflow.imaging.ultrasound.phantom import Skin

OFFSET = 2**15
DERMIS_COUNTS = 1200
FWHM_PER_SIGMA = 2.355
ZONE_SAMPLES = 128
"""The pulse and the beam are held constant over this many samples."""


@dataclass(frozen=True)
class Probe:
    samples: int = 1024
    lines: int = 384
    sampling_mhz: float = 200
    line_mm: float = 0.033
    frequency_mhz: float = 50
    bandwidth: float = 0.6
    """Of the pulse at -6 dB, as a fraction of its frequency."""
    beam_mm: float = 0.08
    """Width at -6 dB at the focus."""
    focus_mm: float = 1.5
    focal_zone_mm: float = 1.4
    gain_db_per_mm: float = 4
    """The receiver's own depth gain, which raises the noise too."""
    noise_db: float = -40
    membrane_mm: float | None = 0.2
    membrane_db: float = 14
    reverberation_db: float = -22
    """The membrane's second echo, at twice its depth."""
    sound_speed_m_s: float = SOFT_TISSUE_M_S

    @property
    def sample_mm(self) -> float:
        return depth_step_mm(self.sampling_mhz, self.sound_speed_m_s)

    @property
    def grid(self) -> tuple[Floats, Floats]:
        """The depth of each sample and the position of each line."""
        z = np.arange(self.samples, dtype=np.float32) * self.sample_mm
        return z, (np.arange(self.lines, dtype=np.float32) - (self.lines - 1) / 2) * self.line_mm


def scan(skin: Skin | None, probe: Probe, rng: np.random.Generator) -> NDArray[np.uint16]:
    """One RF frame, unsigned with an offset. Without `skin` the probe touches nothing."""
    z, x = probe.grid
    rf = _white(rng, (probe.samples, probe.lines), 10 ** (probe.noise_db / 20))
    if skin:
        rf += _backscatter(skin, probe, rng)
    if probe.membrane_mm is not None:
        dome = probe.membrane_mm + 0.002 * x**2
        for depth, level_db in ((dome, probe.membrane_db), (2 * dome, probe.reverberation_db)):
            near = (z > depth.min() - 0.2) & (z < depth.max() + 0.2)
            delay = (z[near, None] - depth) / probe.sample_mm
            rf[near] += 10 ** (level_db / 20) * _pulse(delay, probe, probe.frequency_mhz)
    rf *= (DERMIS_COUNTS * 10 ** (probe.gain_db_per_mm * (z - 0.5) / 20))[:, None]
    rf += OFFSET + 0.5
    return np.clip(rf, 0, 2**16 - 1, out=rf).astype(np.uint16)


def _backscatter(skin: Skin, probe: Probe, rng: np.random.Generator) -> Floats:
    """Echoes from a scatterer of random strength in every cell of the grid."""
    z, x = probe.grid
    level_db, loss_db_per_mhz = skin.tissue(z, x)
    for above, row in pairwise(loss_db_per_mhz):  # Down columns, cumsum takes four times as long.
        np.add(above, row, out=row)
    loss_db_per_mhz *= 2 * probe.sample_mm / 10
    level_db -= loss_db_per_mhz * probe.frequency_mhz
    scatterers = np.exp(level_db / np.float32(DB_PER_NEPER), out=level_db)
    scatterers *= _white(rng, level_db.shape)

    rf: Floats = np.empty_like(scatterers)
    spread_mhz = probe.bandwidth * probe.frequency_mhz / FWHM_PER_SIGMA
    reach = round(3.5 * probe.sampling_mhz / (2 * np.pi * spread_mhz))
    for start in range(0, probe.samples, ZONE_SAMPLES):
        zone = slice(start, start + ZONE_SAMPLES)
        # Loss that grows with frequency moves a Gaussian spectrum down, and keeps its shape.
        shift_mhz = spread_mhz**2 * float(loss_db_per_mhz[zone, ::16].mean()) / DB_PER_NEPER
        centre_mhz = max(probe.frequency_mhz - shift_mhz, probe.frequency_mhz / 2)
        pulse = _pulse(np.arange(-reach, reach + 1, dtype=np.float32), probe, centre_mhz)
        spread = float(np.hypot(1, (z[zone].mean() - probe.focus_mm) / probe.focal_zone_mm))
        sigma = probe.beam_mm * spread / FWHM_PER_SIGMA / probe.line_mm
        beam = cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma)
        first = max(start - reach, 0)
        echoes = cv2.sepFilter2D(
            scatterers[first : zone.stop + reach],
            -1,
            beam / np.linalg.norm(beam) / np.sqrt(spread),
            pulse / np.linalg.norm(pulse),
        )
        rf[zone] = echoes[start - first :][:ZONE_SAMPLES]
    return rf


def _pulse(delay_samples: Floats, probe: Probe, centre_mhz: float) -> Floats:
    radians_per_mhz = 2 * np.pi * delay_samples / probe.sampling_mhz
    spread_mhz = probe.bandwidth * probe.frequency_mhz / FWHM_PER_SIGMA
    window = np.exp(-np.minimum((radians_per_mhz * spread_mhz) ** 2 / 2, 50))
    return cast(Floats, window * np.cos(radians_per_mhz * centre_mhz))


def _white(rng: np.random.Generator, shape: tuple[int, ...], deviation: float = 1) -> Floats:
    """Noise from random bytes, which are cheap. Filtering makes it Gaussian."""
    noise = np.frombuffer(rng.bytes(math.prod(shape)), np.int8).reshape(shape).astype(np.float32)
    noise += 0.5
    noise *= deviation * 12**0.5 / 256
    return noise
