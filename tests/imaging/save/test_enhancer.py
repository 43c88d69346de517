import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from dermaflow.imaging.save import MODES, Enhancer, srgb
from dermaflow.imaging.save.calibrating import rmse
from dermaflow.imaging.save.colorimetry import CHART, colour, difference, tristimulus_weights
from dermaflow.imaging.save.stored import SHIPPED
from dermaflow.training.save import maps, measured

WEIGHTS = tristimulus_weights()
DEFAULT = Enhancer.default()
_random = np.random.default_rng(7)
COLOURS = np.vstack(
    [
        _random.integers(0, 256, (20_000, 3)),
        _random.integers(0, 24, (3000, 3)),
        _random.choice([0, 1, 2, 128, 254, 255], (500, 3)),
    ]
).astype(np.uint8)


def test_the_papers_table_is_its_equations_as_written():
    def variables(xyz):
        x, y, z = xyz.T
        return np.array([x * y * z, x * y, x * z, y * z, x, y, z, np.ones_like(x)])

    mean = CHART.mean(axis=0)
    ev = np.linalg.eigh(np.cov(CHART.T))[1][:, -6:]
    m = ((CHART - mean) @ ev).T @ np.linalg.pinv(variables(CHART @ WEIGHTS))  # (7)
    spectra = (ev @ m @ variables(colour.sRGB_to_XYZ(COLOURS / 255))).T + mean  # (8)
    fitted, signals = json.loads((SHIPPED / "paper.json").read_text()), []
    for band in fitted["bands"]:
        gamma, offsets = band["width_nm"] / 2, np.arange(380, 781) - band["centre_nm"]
        light = gamma / (offsets**2 + gamma**2) / np.pi  # (9)
        signals.append(spectra.clip(0, 1) @ light / light.sum())
    shown = (np.transpose(signals) + 0.01) ** (1 / 2.2) @ fitted["mix"] + fitted["offset"]
    assert np.abs(Enhancer("paper").enhance(COLOURS) - 255 * shown.clip(0, 1)).max() <= 1


@pytest.mark.parametrize("mode", [*MODES, "415/2", "405-435,515-555,600-650"])
def test_every_table_is_within_one_level_of_its_equations(mode):
    enhancer = Enhancer(mode)
    assert np.abs(enhancer.enhance(COLOURS) - enhancer.levels(COLOURS).clip(0, 255)).max() <= 1


@given(arrays.arrays(np.uint8, st.tuples(st.integers(0, 9), st.integers(1, 9), st.just(3))))
def test_a_pixels_result_does_not_depend_on_its_place(picture):
    whole = DEFAULT.enhance(picture)
    assert (DEFAULT.enhance(picture[::-1, ::2]) == whole[::-1, ::2]).all()
    assert all(
        (DEFAULT.enhance(picture[at]) == whole[at]).all() for at in np.ndindex(whole.shape[:2])
    )


def test_enhance_fills_out_across_strips_and_leaves_its_input():
    picture = np.resize(COLOURS, (301, 333, 3))
    picture.flags.writeable = False
    out = np.zeros_like(picture)
    assert DEFAULT.enhance(picture, out=out) is out
    assert (out == np.resize(DEFAULT.enhance(COLOURS), out.shape)).all()


@pytest.mark.parametrize(
    ("rgb", "out", "cause"),
    [
        (np.zeros((4, 4), np.uint8), None, "last axis"),
        (np.zeros((4, 4, 3)), None, "uint8"),
        (np.zeros((4, 4, 3), np.uint8), np.zeros((4, 8, 3), np.uint8)[:, ::2], "contiguous"),
    ],
)
def test_enhance_refuses_what_is_not_a_picture(rgb, out, cause):
    with pytest.raises(ValueError, match=cause):
        DEFAULT.enhance(rgb, out)


def test_spectra_are_bounded_smooth_and_of_the_colour_given():
    spectra = DEFAULT.reflectance(COLOURS)
    assert spectra.shape == (len(COLOURS), 401)
    assert DEFAULT.wavelengths[[0, -1]].tolist() == [380, 780]
    assert 0 <= spectra.min() < spectra.max() <= 1
    assert np.abs(np.diff(spectra)).max() < 0.1
    assert np.abs(DEFAULT.reflectance(COLOURS ^ 1) - spectra).max() < 0.1
    errors = difference(spectra @ WEIGHTS, srgb.to_xyz(COLOURS))
    assert errors.mean() < 0.6
    assert errors.max() < 5


def test_a_regions_spectrum_is_the_mean_of_its_pixels():
    region = COLOURS[-5000:]
    mean, spread = DEFAULT.mean_reflectance(region)
    assert mean == pytest.approx(DEFAULT.reflectance(region).mean(axis=0), abs=1e-4)
    assert spread == pytest.approx(DEFAULT.reflectance(region).std(axis=0), abs=1e-4)


def test_the_skin_basis_beats_the_charts_on_skin(data):
    skin = measured.issa(data / "spectra", "test")
    ours, papers = (
        rmse(
            *(s[:, measured.VISIBLE] for s in (e.reflectance(srgb.from_xyz(skin @ WEIGHTS)), skin))
        )
        for e in (DEFAULT, Enhancer(basis="chart"))
    )
    assert ours.mean() < 0.01 < papers.mean()


def test_each_map_follows_its_own_pigment(data):
    skin, pigments = (
        measured.nist(data / "spectra", "test"),
        measured.Pigments.read(data / "spectra"),
    )
    before, after, added = maps.add_pigment(skin, pigments, 500)
    changes = [
        maps.amount(name, after) - maps.amount(name, before) for name in ("melanin", "haemoglobin")
    ]
    assert np.linalg.lstsq(added, np.transpose(changes))[0] == pytest.approx(np.eye(2), abs=0.25)


def test_the_default_rendering_is_frozen():
    """Models are trained on it: new coefficients mean new models."""
    assert DEFAULT.rendering == "save-fea25113e6ce"
    assert not DEFAULT.calibrated
    assert Enhancer(basis="chart").rendering != DEFAULT.rendering


def test_naming_a_rendering_imports_nothing_slow():
    code = (
        "import sys; from dermaflow.nodes.dermoscopy.save import Save; Save.Config().rendering();"
        "print({'cv2', 'scipy', 'colour', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
