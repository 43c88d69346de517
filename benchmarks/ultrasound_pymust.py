"""The skin measurements on frames from PyMUST, a simulator that shares no code with ours.

    python benchmarks/ultrasound_pymust.py [--phantoms N]

A 50 MHz linear array sends three plane waves into point scatterers, and PyMUST's delay-and-sum
forms the lines. Echoes add linearly, so each phantom is simulated in nested shells, which make
one healthy frame and three with lesions of different sizes.
"""

import argparse

import numpy as np
import pymust
from ultrasound_accuracy import Score

ELEMENTS, PITCH_MM, SAMPLING_MHZ = 160, 0.031, 200
ANGLES = np.radians([-6, 0, 6])
SCATTERERS = 14_000
SHELLS = (0.5, 0.75, 1.0)
SAMPLE_MM, LINE_MM = 1540 / SAMPLING_MHZ / 2000, 0.025
X, Z = np.meshgrid(np.arange(-88, 88) * LINE_MM, (1 + np.arange(768)) * SAMPLE_MM)
CHANNEL_SAMPLES = 1100


def array() -> pymust.utils.Param:
    param = pymust.utils.Param()
    param.fc, param.fs, param.bandwidth = 50e6, SAMPLING_MHZ * 1e6, 65
    param.Nelements, param.pitch, param.kerf = ELEMENTS, PITCH_MM / 1000, 3e-6
    param.radius, param.attenuation, param.c, param.fnumber = np.inf, 0.8, 1540, 1.5
    return param


def phantom(rng: np.random.Generator, beamformers: list, score: Score) -> None:
    between = rng.uniform
    gap, tilt, sag = between(0.45, 0.7), between(-0.04, 0.04), between(0, 0.02)
    dermis, top, centre = between(1.5, 1.9), between(0.1, 0.25), between(-0.3, 0.3)
    thickness, width = between(0.7, dermis - top - 0.25), between(2.4, 3.2)

    def surface(x):
        return gap + tilt * x + sag * x**2

    def inside(x, z, scale):
        down = (z - surface(x) - top) / (scale * thickness / 2) - 1
        return ((x - centre) / (scale * width / 2)) ** 2 + down**2 < 1

    x, under = between(-2.4, 2.4, SCATTERERS), between(0, 2.5, SCATTERERS)
    z = surface(x) + under
    layers = np.select([under < 0.07, under < dermis], [between(2, 4), 1], between(0.15, 0.35))
    strength = layers * rng.standard_normal(SCATTERERS)
    shell = sum(~inside(x, z, scale) for scale in SHELLS)
    parts = [
        lines(x[shell == n], z[shell == n], strength[shell == n], beamformers)
        for n in range(len(SHELLS) + 1)
    ]
    for count, scale in enumerate((1e-6, *SHELLS)):
        rf = 10 ** (between(-24, -12) / 20) * sum(parts[:count]) + sum(parts[count:])
        rf = rf / rf.std() + rng.standard_normal(rf.shape) * 0.01
        rows = surface(X[0]) / SAMPLE_MM - 1
        score.add(rf.astype(np.float32), inside(X, Z, scale), rows, SAMPLE_MM, LINE_MM)


def lines(x, z, strength, beamformers: list) -> np.ndarray:
    options = pymust.utils.Options()
    options.dBThresh, options.ElementSplitting = -50, 1
    rf = np.zeros(X.size)
    for delays, beamformer in beamformers:
        channels, _ = pymust.simus(x / 1000, z / 1000, strength, delays, array(), options)
        channels = np.pad(channels, ((0, CHANNEL_SAMPLES), (0, 0)))[:CHANNEL_SAMPLES]
        rf += beamformer @ channels.ravel("F")
    return rf.reshape(X.shape, order="F")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phantoms", type=int, default=14)
    arguments = parser.parse_args()
    size = np.array([CHANNEL_SAMPLES, ELEMENTS])
    beamformers = [
        (delays, pymust.dasmtx(size, X / 1000, Z / 1000, delays, array()))
        for delays in (pymust.txdelay(array(), angle) for angle in ANGLES)
    ]
    score = Score()
    for number in range(arguments.phantoms):
        phantom(np.random.default_rng(number), beamformers, score)
    score.report()


if __name__ == "__main__":
    main()
