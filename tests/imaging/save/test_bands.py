import numpy as np
import pytest

from dermaflow.imaging.save import Enhancer, Rendering, contrast, modes, narrowband
from dermaflow.imaging.save.colorimetry import CHART, screen_difference
from dermaflow.imaging.save.spectra import WAVELENGTHS
from dermaflow.training.save import measured


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" Hemoglobin", "haemoglobin"),
        ("540 nm; 415 nm", "415,540"),
        ("415/20+540.0", "415,540"),
        ("555 - 515, 420/8", "420/8,515-555"),
    ],
)
def test_modes_as_people_type_them(typed, name):
    assert modes.resolve(typed).name == name
    assert Enhancer(typed).rendering == Enhancer(name).rendering


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "unknown mode"),
        ("sav", "unknown mode"),
        ("900", "380 to 780"),
        ("540/0", "wide"),
        ("415,green", "not a band"),
        (",".join(["500"] * 33), "limit"),
    ],
)
def test_a_wrong_mode_is_explained(typed, cause):
    with pytest.raises(ValueError, match=cause):
        modes.resolve(typed)


def test_named_bands_show_the_longest_as_red():
    only_long = (WAVELENGTHS > 590).astype(float)
    red, green, blue = modes.resolve("600-650,405-435,515-555").levels(only_long)
    assert red > 250 > 40 > green == blue


def test_annealing_finds_bands_that_have_moved():
    usual = Rendering.shipped("save")
    moved = [band.model_copy(update={"centre_nm": band.centre_nm + 12}) for band in usual.bands[:2]]
    reference = usual.model_copy(update={"bands": (*moved, *usual.bands[2:])}).levels(CHART)
    fitted = narrowband.fit(CHART, reference, "own")
    assert screen_difference(fitted.levels(CHART), reference).mean() < 0.6
    assert fitted.bands[1].centre_nm == pytest.approx(moved[1].centre_nm, abs=6)


def test_the_shipped_bands_match_real_narrow_band_patches(data):
    reference = measured.narrow_band_patches(data / "spectra")
    shipped = Rendering.shipped("save").levels(CHART)
    assert screen_difference(shipped, reference).mean() < 2
    assert narrowband.fit(CHART, reference, "again").levels(CHART) == pytest.approx(shipped, abs=1)


def outlined(lesion, skin):
    mask = np.zeros((100, 100), np.uint8)
    mask[30:70, 30:70] = 255
    return np.where(mask[..., None], lesion, skin).astype(np.uint8), mask


def test_contrast_is_between_the_lesion_and_lit_skin():
    picture, mask = outlined((120, 70, 50), (220, 170, 150))
    picture[:25] = 0
    found = contrast.measure(contrast.sample([(picture, mask), (picture, 0 * mask)]))
    expected = screen_difference(picture[50, 50], picture[90, 90])
    assert found.difference == pytest.approx([expected])


@pytest.mark.parametrize(
    ("lesion", "band"), [((200, 170, 70), (400, 480)), ((90, 170, 150), (600, 700))]
)
def test_the_search_finds_where_a_lesion_differs(lesion, band):
    pairs = contrast.sample([outlined(lesion, (200, 170, 150))])
    [best] = contrast.search(pairs, Enhancer.default(), count=1).bands
    assert band[0] <= best.centre_nm <= band[1]
