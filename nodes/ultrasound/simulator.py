"""A 50 MHz probe on simulated skin."""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from dermaflow.protocols.ultrasound import Acquisition, Scan
from dermaflow.runtime import Output, Settings, Source

SWEEP_FRAMES = 80


class Simulator(Source):
    """Simulates a 50 MHz probe that sweeps to and fro across a lesion."""

    class Config(Settings):
        fps: float = Field(10, gt=0, le=1000)
        """Frames a second."""
        seed: int = Field(0, ge=0)
        """Chooses the skin's fine structure, the speckle and the noise."""
        thickness_mm: float = Field(0.9, ge=0, le=10)
        """The lesion's greatest thickness, or 0 for healthy skin."""
        width_mm: float = Field(4.5, gt=0, le=50)
        """The lesion's greatest width."""
        contact: bool = True
        """Whether the probe is on the skin."""

    config: Config
    simulated = True
    scans = Output(Scan)

    def acquire(self) -> None:
        from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
        from dermaflow.imaging.ultrasound.simulator import Probe, scan

        config, probe = self.config, Probe()
        acquisition = Acquisition(
            sample_mm=probe.sample_mm,
            line_mm=probe.line_mm,
            frequency_mhz=probe.frequency_mhz,
            sound_speed_m_s=probe.sound_speed_m_s,
        )
        self.describe(**acquisition.model_dump(exclude_none=True))
        rng = np.random.default_rng(config.seed)
        tumour = Tumour(thickness_mm=config.thickness_mm, width_mm=config.width_mm, lobes=0)
        for number, _ in enumerate(self.pace(config.fps)):
            sway = math.sin(2 * math.pi * number / SWEEP_FRAMES)
            section = replace(tumour.off_centre(0.85 * sway), centre_mm=0.4 * sway)
            skin = Skin(surface_mm=0.7 + 0.04 * sway, tumours=(section,), seed=config.seed)
            samples = scan(skin if config.contact else None, probe, rng)
            self.scans.send(Scan(origin=self.origin(), samples=samples, acquisition=acquisition))
