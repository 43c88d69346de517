from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.ultrasound.bmode import to_bmode
from dermaflow.imaging.ultrasound.measure import measure, why_not_measurable
from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import Probe, scan

PROBE = Probe()
TUMOUR = Tumour(lobes=0)


def look(skin, probe=PROBE, seed=0, range_db=60, gain_db=0):
    rf = scan(skin, probe, np.random.default_rng(seed))
    pixels, _ = to_bmode(rf, range_db=range_db, gain_db=gain_db)
    return measure(pixels, probe.sample_mm, probe.line_mm, range_db, gain_db)


def with_lesion(**changes):
    return Skin(tumours=(replace(TUMOUR, **changes),))


@settings(max_examples=25)
@given(
    st.floats(0.3, 1.1),
    st.floats(1.5, 8),
    st.floats(0.08, 0.3),
    st.floats(-26, -13),
    st.integers(0, 999),
)
def test_a_lesion_is_outlined_and_measured(thickness, width, depth, level, seed):
    tumour = replace(TUMOUR, thickness_mm=thickness, width_mm=width, depth_mm=depth, level_db=level)
    skin = Skin(tumours=(tumour,), follicles=0, seed=seed)
    section = look(skin, seed=seed)
    [lesion] = section.lesions
    assert lesion.thickness_mm == pytest.approx(thickness, abs=0.08)
    assert lesion.depth_mm == pytest.approx(depth, abs=0.06)
    assert lesion.width_mm == pytest.approx(width, abs=0.35)
    assert lesion.floor_seen and lesion.sides_seen and not section.doubt
    found, truth = cv2.resize(section.mask, (384, 1024)) > 127, skin.lesion_mask(*PROBE.grid)
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.87
    line, top, floor = lesion.caliper
    assert truth[(top + floor) // 2, line]


@pytest.mark.parametrize("seed", range(8))
def test_healthy_skin_has_no_lesion_and_its_surface_is_found(seed):
    skin = Skin(follicles=3, bubbles=4, band_db=-4 * (seed % 2), seed=seed)
    section = look(skin, seed=seed)
    assert (section.lesions, section.doubt) == ([], None)
    lines, samples = section.surface.T
    error_mm = samples * PROBE.sample_mm - skin.surface(PROBE.grid[1])[lines]
    assert np.quantile(np.abs(error_mm), 0.9) < 0.04


@pytest.mark.parametrize(
    "changes",
    [
        {"raised_mm": 0.35, "thickness_mm": 1.6},
        {"depth_mm": 0, "widest_at": 0},
        {"depth_mm": 0.95, "thickness_mm": 0.45},
        {"level_db": -100},
        {"attenuation": 1.5},
    ],
    ids=["raised", "ulcerated", "buried", "anechoic", "shadowing"],
)
def test_awkward_lesions(changes):
    skin = with_lesion(**changes)
    [lesion] = look(skin).lesions
    assert lesion.thickness_mm == pytest.approx(skin.tumours[0].thickness_mm, abs=0.08)


def test_two_lesions_come_thickest_first():
    pair = Tumour(-3, 2.5, thickness_mm=0.5, lobes=0), Tumour(2.5, 3, thickness_mm=1.1, lobes=0)
    found = [lesion.thickness_mm for lesion in look(Skin(tumours=pair)).lesions]
    assert found == pytest.approx([1.1, 0.5], abs=0.07)


@pytest.mark.parametrize("thickness", [2.4, 6])
def test_a_floor_in_the_fat_or_below_the_frame_is_not_claimed(thickness):
    [lesion] = look(with_lesion(thickness_mm=thickness, level_db=-15, widest_at=0.1)).lesions
    assert not lesion.floor_seen
    assert 1.3 < lesion.thickness_mm < thickness


@pytest.mark.parametrize("changes", [{"centre_mm": 5.5}, {"width_mm": 40}])
def test_a_lesion_that_leaves_the_frame_says_so(changes):
    assert not look(with_lesion(**changes)).lesions[0].sides_seen


@pytest.mark.parametrize("membrane_mm", [None, 0.2, 0.8])
@pytest.mark.parametrize("gain", [0, 8])
def test_no_contact(membrane_mm, gain):
    assert look(None, Probe(membrane_mm=membrane_mm, gain_db_per_mm=gain)) is None


def test_skin_that_is_barely_in_the_frame_is_not_called_healthy():
    section = look(Skin(surface_mm=3.3))
    assert section is None or section.doubt


def test_display_settings_leave_the_measurements_alone():
    [plain], [adjusted] = (
        look(with_lesion(), **display).lesions for display in ({}, {"range_db": 90, "gain_db": 25})
    )
    assert adjusted.thickness_mm == pytest.approx(plain.thickness_mm, abs=0.02)


def test_no_width_without_the_spacing_of_the_lines():
    pixels, _ = to_bmode(scan(with_lesion(), PROBE, np.random.default_rng(0)))
    [lesion] = measure(pixels, PROBE.sample_mm, None, 60).lesions
    assert (lesion.width_mm, lesion.thickness_mm) == (None, pytest.approx(0.9, abs=0.06))


@pytest.mark.parametrize(
    ("sample_mm", "frequency_mhz", "why"),
    [(0.004, 10, "10 MHz"), (None, 50, "spacing"), (0.004, None, "frequency"), (0.2, 50, "coarse")],
)
def test_only_high_frequency_scans_of_known_scale_are_measured(sample_mm, frequency_mhz, why):
    assert why in why_not_measurable(sample_mm, frequency_mhz)


@settings(max_examples=150)
@given(
    st.tuples(st.integers(16, 500), st.integers(16, 200)),
    st.sampled_from([1e-4, 0.001, 0.004, 0.02, 0.05]),
    st.sampled_from([None, 1e-4, 0.005, 0.03, 0.3, 10]),
    st.integers(0, 10**6),
)
def test_any_picture_at_any_scale_gives_lesions_that_fit_inside_it(shape, sample_mm, line_mm, seed):
    rng = np.random.default_rng(seed)
    patches = rng.integers(256, size=rng.integers(1, 12, 2), dtype=np.uint8)
    patches[0] *= rng.random() < 0.3
    pixels = cv2.resize(patches, shape[::-1], interpolation=cv2.INTER_NEAREST)
    section = measure(pixels, sample_mm, line_mm)
    for lesion in section.lesions if section else ():
        assert 0 < lesion.thickness_mm <= shape[0] * sample_mm + 0.01


@pytest.mark.parametrize("sample_mm", [0.006, 0.008, 0.012])
def test_the_surface_of_real_skin_is_found_under_bubbly_gel(data, sample_mm):
    pixels = load_picture(data / "ultrasound/skin/skin_bmode.png")[..., 0]
    # The picture states no spacing. These make its dermis 1 to 2 mm thick.
    lines, samples = measure(pixels, sample_mm, 0.04).surface.T
    assert np.interp([20, 155, 230], lines, samples) == pytest.approx([218, 232, 260], abs=10)


@pytest.mark.parametrize(("dermis_mm", "is_skin"), [(1.7, True), (4, True), (9, False)])
def test_tissue_without_the_layers_of_skin_is_not_measured(dermis_mm, is_skin):
    probe = Probe(sampling_mhz=80, frequency_mhz=20, lines=192, line_mm=0.066, gain_db_per_mm=3)
    tissue = Skin(tumours=(Tumour(thickness_mm=0.9),), dermis_mm=dermis_mm)
    pixels, _ = to_bmode(scan(tissue, probe, np.random.default_rng(0)))
    section = measure(pixels, probe.sample_mm, probe.line_mm, 60)
    assert (section.is_skin, len(section.lesions)) == (is_skin, is_skin)
