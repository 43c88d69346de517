"""SAVE's accuracy: the figures in docs/save.md. Usage: python benchmarks/save_accuracy.py DATA"""

import sys
from pathlib import Path

import numpy as np

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import Enhancer, chart, contrast, correcting, narrowband, srgb
from dermaflow.imaging.save.calibrating import Reading, calibrate, rmse
from dermaflow.imaging.save.colorimetry import (
    CHART,
    D65,
    difference,
    screen_difference,
    tristimulus_weights,
)
from dermaflow.imaging.save.measurements import read_lamp
from dermaflow.imaging.save.rendering import Rendering
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.samples import working_copy
from dermaflow.training.save import maps, measured
from dermaflow.training.save.measured import VISIBLE

WEIGHTS = tristimulus_weights()


def photograph(spectra, camera, lamp):
    """A simulated camera: white-balanced, sRGB's gamma, 8 bits, no colour matrix and no noise."""
    weights = camera * lamp[:, None]
    return srgb.encode(spectra @ (weights / weights.sum(axis=0))).round()


def calibration(folder):
    cameras, skin = measured.cameras(folder).values(), measured.issa(folder, "test")[::10]
    lamps = {
        "D65": D65,
        "endoscope": read_lamp(str(folder / "endoscope_lights.csv"), "white_light"),
    }
    for name, lamp in lamps.items():
        weights = tristimulus_weights(lamp)
        readings = [Reading(photograph(CHART, camera, lamp)) for camera in cameras]
        for method in "paper", "default":
            rows, left_out = [], 0
            for camera, reading in zip(cameras, readings, strict=True):
                fitted = calibrate(reading, lamp=lamp, method=method).calibration
                enhancer = Enhancer("paper" if method == "paper" else "save", fitted)
                estimated = enhancer.reflectance(photograph(skin, camera, lamp))
                notes = fitted.notes | {"skin_rmse": rmse(estimated[:, VISIBLE], skin[:, VISIBLE])}
                left_out += len(notes.pop("left_out"))
                rows.append(notes)
            means = ", ".join(f"{key} {np.mean([row[key] for row in rows]):.4f}" for key in rows[0])
            print(f"{len(rows)} cameras, {name}, {method}: {means}; {left_out} patches left out")
        errors = []
        for reading in readings:
            patches = correcting.Patches.of(
                reading.levels, CHART @ weights, weights.sum(axis=0), reading.black
            )
            unseen = correcting.leave_one_out(patches, "default", correcting.ROOT_PENALTIES[:1])
            errors.append(patches.differences(unseen))
        print(f"  without root terms: leave-one-out {np.mean(errors):.2f}")


def photos(folder):
    for path in sorted((folder / "chart_photos").glob("*g")):
        for method in "default", "paper":
            try:
                result = calibrate(chart.read(load_picture(path)), method=method).calibration.notes
            except ValueError as error:
                result = error
            print(f"{path.name}, {method}: {result}")


def skin_spectra(folder):
    issa, nist = measured.issa(folder, "test"), measured.nist(folder, "test")
    groups = {"ISSA": issa, "ISSA, dark skin": issa[issa[:, 550 - 380] < 0.12], "NIST": nist}
    for name, spectra in groups.items():
        for basis in "chart", "skin":
            estimated = Enhancer(basis=basis).reflectance(srgb.from_xyz(spectra @ WEIGHTS))
            errors = rmse(estimated[:, VISIBLE], spectra[:, VISIBLE])
            whole = f", 380-780 nm {rmse(estimated, spectra).mean():.4f}" if name == "NIST" else ""
            print(
                f"{name} ({len(spectra)}), {basis} basis: mean RMSE {errors.mean():.4f}, "
                f"pooled {np.sqrt(np.mean(errors**2)):.4f}{whole}"
            )
    colours = np.random.default_rng(0).integers(0, 256, (20_000, 3))
    errors = difference(Enhancer.default().reflectance(colours) @ WEIGHTS, srgb.to_xyz(colours))
    print(
        f"a spectrum's colour against its input: mean {errors.mean():.2f}, max {errors.max():.1f}"
    )


def narrow_band(folder):
    reference = measured.narrow_band_patches(folder)
    for mode in "paper", "save":
        rendering = Rendering.shipped(mode)
        fitted = screen_difference(rendering.levels(CHART), reference)
        unseen = narrowband.leave_one_out(CHART, reference, rendering.tone)
        through = Enhancer(mode).enhance(srgb.from_xyz(CHART @ WEIGHTS))
        print(
            f"narrow band, {mode}: fitted {fitted.mean():.2f}, leave-one-out {unseen.mean():.2f}, "
            f"from the chart's sRGB {screen_difference(through, reference).mean():.2f}"
        )


def pigment_maps(data):
    folder = data / "spectra"
    skin, pigments = measured.issa(folder, "test"), measured.Pigments.read(folder)
    before, after, added = maps.add_pigment(skin, pigments, 3000)
    samples = read_dataset(data / "dermoscopy", print)
    pairs = {
        label: contrast.sample(
            working_copy(s) for s in samples if (s.label, s.split) == (label, "val") and s.outlined
        )
        for label in ("NV", "VASC")
    }
    for name in "melanin", "haemoglobin":
        slopes = np.linalg.lstsq(added, maps.amount(name, after) - maps.amount(name, before))[0]
        print(f"{name} map, per unit of simulated melanin and blood: {slopes.round(2)}")
        for label, pixels in pairs.items():
            means = (
                maps.amount(name, pixels.reshape(-1, 3)).reshape(len(pixels), 2, -1).mean(axis=2)
            )
            print(
                f"  {len(pixels)} {label}, lesion - skin: median {np.median(means @ [1, -1]):.2f}"
            )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for section in skin_spectra, narrow_band, photos, calibration:
        section(data / "spectra")
    pigment_maps(data)
