import json

import numpy as np
import pytest

from dermaflow.imaging.save import Calibration, Enhancer, report, srgb
from dermaflow.imaging.save.calibrating import Reading, calibrate, rmse
from dermaflow.imaging.save.colorimetry import CHART, D65, illuminant, tristimulus_weights
from dermaflow.training.save import measured

# The SAVE paper's Table 2: two sets of X, Y, Z for each patch, and the RMSE between them.
TABLE_2 = np.loadtxt(
    """
10.96  9.92  4.63 11.14  9.87  4.26  0.24
38.74 35.80 18.65 38.57 35.94 18.66  0.13
16.62 19.07 24.13 16.48 18.79 24.11  0.18
10.33 12.86  4.62 10.16 13.03  4.85  0.19
24.05 23.87 31.55 24.16 24.07 31.60  0.13
30.12 42.15 32.40 30.10 42.17 32.42  0.02
38.10 30.24  4.28 38.04 30.37  4.22  0.09
11.70 11.47 25.90 11.64 11.37 25.91  0.07
29.01 19.91  9.62 29.20 19.78  9.60  0.13
 8.26  6.49  9.63  8.06  6.49  9.86  0.18
34.15 44.06  8.44 34.15 44.02  8.53  0.06
47.99 44.55  6.05 48.05 44.34  6.17  0.15
 6.82  5.79 21.07  6.90  5.91 21.00  0.09
14.55 23.55  7.22 14.58 23.51  7.12  0.07
21.08 12.25  3.57 21.01 12.28  3.65  0.06
58.40 60.69  7.54 58.38 60.79  7.42  0.09
28.98 19.54 20.67 28.94 19.52 20.66  0.02
12.81 19.01 28.54 12.84 19.10 28.56  0.05
82.12 88.54 67.20 82.31 88.73 67.51  0.24
54.74 58.92 45.52 54.28 58.40 44.75  0.60
33.08 35.73 27.24 33.26 35.82 27.54  0.21
18.18 19.62 14.94 18.86 20.31 15.62  0.68
 9.13 10.01  8.13  8.56  9.26  7.21  0.76
 2.87  3.19  2.39  3.10  3.35  2.68  0.23
""".splitlines()
)


def read(linear):
    return Reading(srgb.encode(linear).round())


@pytest.fixture(scope="module")
def outcome(camera):
    return calibrate(read(camera()))


def test_rmse_is_the_papers():
    errors = rmse(TABLE_2[:, :3], TABLE_2[:, 3:6])
    assert errors == pytest.approx(TABLE_2[:, 6], abs=0.011)
    assert errors.mean() == pytest.approx(0.19, abs=0.01)


def test_the_papers_method_meets_its_figures_and_ours_predicts_better(camera, outcome):
    paper = calibrate(read(camera()), method="paper").calibration
    assert paper.correction.matrix.shape == (20, 3)
    assert paper.notes["xyz_rmse"] <= TABLE_2[:, 6].mean()
    assert paper.notes["spectral_rmse"] <= 0.056
    assert paper.notes["ciede2000_of_spectra"] <= 0.75
    ours = outcome.calibration.notes
    assert ours["ciede2000_leave_one_out"] < 1 < paper.notes["ciede2000_leave_one_out"]
    assert ours["ciede2000_fitted"] < ours["ciede2000_leave_one_out"]


def test_real_sensitivities_calibrate_to_one_unit(data):
    errors = []
    for camera in list(measured.cameras(data / "spectra").values())[::10]:
        weights = camera * D65[:, None]
        outcome = calibrate(read(CHART @ (weights / weights.sum(axis=0))))
        assert not outcome.faults
        errors.append(outcome.differences["leave_one_out"])
    assert np.mean(errors) < 1


@pytest.mark.parametrize("power", [1, 1 / 1.8, 1 / 2.6])
def test_another_tone_curve_is_learnt(camera, power):
    outcome = calibrate(Reading(250 * camera() ** power))
    assert not outcome.faults
    assert outcome.differences["leave_one_out"].mean() < 1.2


def test_calibration_recovers_skin_under_a_warm_lamp(camera):
    lamp, cast = illuminant("A"), [1, 0.8, 0.6]
    skin = Enhancer.default().reflectance([(200, 150, 130), (150, 105, 80), (95, 65, 50)])
    calibration = calibrate(read(camera(lamp=lamp) * cast), lamp=lamp).calibration
    seen = srgb.encode(camera(skin, lamp) * cast)
    before, after = (
        rmse(Enhancer(calibration=c).reflectance(seen), skin) for c in (None, calibration)
    )
    assert after.mean() < 0.015 < before.mean() / 2


def test_spectrometer_readings_take_the_published_charts_place(camera):
    faded = CHART**0.85
    calibration = calibrate(read(camera(faded)), faded).calibration
    xyz = calibration.correction.xyz(read(camera(faded)).levels)
    assert np.abs(xyz - faded @ tristimulus_weights()).mean() < 0.005


def test_clipped_shadowed_and_covered_patches_are_left_out(camera):
    linear = camera() * 1.35
    linear[[1, 2]] *= 0.5
    linear[13] = linear[6]
    outcome = calibrate(read(linear))
    assert outcome.faults.keys() == {1, 2, 13, 18}
    assert "shadow" in outcome.faults[1]
    assert outcome.faults[18] == "clipped at white"
    assert np.nanmean(outcome.differences["leave_one_out"]) < 1.2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda linear: linear * 5, "clipped at white"),
        (lambda linear: linear / 30, "too dark"),
        (lambda linear: linear[::-1], "in order"),
        (lambda linear: linear[:, [1, 1, 1]], "no colour"),
        (
            lambda linear: linear * np.random.default_rng(0).uniform(0.6, 1.1, (24, 3)),
            "no correction",
        ),
    ],
)
def test_a_chart_that_cannot_calibrate_is_refused(camera, spoil, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(read(spoil(camera())))


def test_a_saved_calibration_renders_alike_and_within_one_level(outcome, tmp_path):
    (path := tmp_path / "camera.json").write_text(outcome.calibration.to_json())
    enhancer = Enhancer(calibration=path)
    assert enhancer.rendering == Enhancer(calibration=outcome.calibration).rendering
    assert enhancer.rendering.startswith(Enhancer.default().rendering + "+")
    colours = np.random.default_rng(1).integers(0, 256, (30_000, 3), np.uint8)
    assert np.abs(enhancer.enhance(colours) - enhancer.levels(colours).clip(0, 255)).max() <= 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "novelty": 1}, "version"),
        ({"to_daylight": [[1, 2]]}, "shape"),
        ({"to_daylight": [[None] * 3] * 3}, "not finite"),
        ({"to_daylight": {"a": 1}}, "not an array"),
    ],
)
def test_a_damaged_calibration_is_refused(outcome, tmp_path, change, cause):
    content = json.loads(outcome.calibration.to_json()) | change
    (path := tmp_path / "camera.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"camera.json is not a calibration.*{cause}"):
        Calibration.load(path)


def test_the_report_keeps_a_name_as_text(outcome):
    page = report.page(outcome, "<script>.jpg")
    assert "<script>" not in page
    assert page.count("data:image/png") == 2
    assert f"{outcome.calibration.notes['ciede2000_leave_one_out']:.3f}" in page
