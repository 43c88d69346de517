import cv2
import numpy as np
import pytest

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import chart, srgb
from dermaflow.imaging.save.calibrating import calibrate
from dermaflow.imaging.tables import read_table


@pytest.mark.parametrize(("degrees", "mirrored"), [(0, 0), (40, 0), (90, 1), (180, 0), (255, 1)])
def test_the_chart_is_found_any_way_round(camera, photograph, degrees, mirrored):
    photo, _ = photograph(camera(), degrees)
    reading = chart.read(photo[:, ::-1] if mirrored else photo)
    assert reading.levels == pytest.approx(srgb.encode(camera()), abs=1.5)
    assert not reading.faults


def test_corners_may_be_rough_and_in_any_order(camera, photograph):
    photo, corners = photograph(camera(), 100)
    rough = corners[[2, 0, 3, 1]] + np.random.default_rng(0).uniform(-9, 9, (4, 2))
    assert chart.read(photo, rough).levels == pytest.approx(srgb.encode(camera()), abs=1.5)


def test_a_chart_in_false_colour_is_read_in_the_order_of_its_corners(camera, photograph):
    colours = camera()[:, [1, 2, 2]]
    reading = chart.read_in_order(*photograph(colours, 170))
    assert reading.levels == pytest.approx(srgb.encode(colours), abs=1.5)


def test_dark_and_flat_frames_undo_vignetting(camera, photograph):
    y, x = np.mgrid[-240:240, -320:320]
    light = (1 - (x**2 + y**2) / 330**2 * 0.9).clip(0.1)[..., None]
    photo, _ = photograph(camera(), light=light, offset=0.01)
    dark, flat = (
        srgb.encode(np.full(3, grey) * light + 0.01).round().astype(np.uint8) for grey in (0, 0.6)
    )
    evened = chart.read(photo, dark=dark, flat=flat)
    assert evened.levels == pytest.approx(srgb.encode(camera() + 0.01), abs=2.5)
    assert calibrate(evened).differences["leave_one_out"].mean() < 1.3
    assert np.abs(chart.read(photo).levels - evened.levels).max() > 20
    for frames, cause in [
        ({"dark": flat}, "not dark"),
        ({"flat": dark}, "too dark"),
        ({"flat": photo}, "not of one colour"),
        ({"flat": flat[:100]}, "640 x 100"),
    ]:
        with pytest.raises(ValueError, match=cause):
            chart.read(photo, **frames)


def test_what_is_not_a_whole_chart_is_refused(camera, photograph):
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    for photo in np.zeros((1, 1, 3), np.uint8), cv2.resize(noise, (640, 480), interpolation=0):
        with pytest.raises(ValueError, match="no 24-patch chart"):
            chart.read(photo)
    with pytest.raises(ValueError, match="runs out of the picture"):
        chart.read(*photograph(camera(), shift=(200, 0)))
    with pytest.raises(ValueError, match="convex"):
        chart.read(photograph(camera())[0], np.array([(0, 0), (1, 1), (2, 2), (3, 3.0)]))


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("mini_rotated.jpg", None),
        ("passport_warm_tilted.png", None),
        ("classic_sunlight.jpg", (0, "shadow")),
        ("booth_clipped_white.png", (18, "clipped")),
    ],
)
def test_real_photos_calibrate(data, name, fault):
    folder = data / "spectra/chart_photos"
    photo, table = load_picture(folder / name), read_table(folder / "patches.csv")
    centres = np.column_stack([table.numbers("x"), table.numbers("y")])
    own = np.array(table.texts("image")) == name
    misses = np.abs(chart.project(chart.locate(photo), chart.CENTRES) - centres[own]).max(axis=1)
    assert (misses < table.numbers("half_width")[own]).all()

    outcome = calibrate(chart.read(photo))
    before, _, unseen = map(np.nanmean, outcome.differences.values())
    assert unseen < min(0.75 * before, 5.5)
    if fault:
        assert fault[1] in outcome.faults[fault[0]]


def test_a_real_chart_that_is_cut_off_is_refused(data):
    with pytest.raises(ValueError, match="runs out of the picture"):
        chart.read(load_picture(data / "spectra/chart_photos/booth_cut_off.png"))
