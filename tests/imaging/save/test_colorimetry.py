import numpy as np
import pytest

from dermaflow.imaging.save import colorimetry, srgb
from dermaflow.imaging.save.colorimetry import CHART, colour
from dermaflow.imaging.save.spectra import WAVELENGTHS

COLOURS = np.random.default_rng(0).integers(0, 256, (2000, 3))


def test_srgb_agrees_with_colour_science():
    assert srgb.to_xyz(COLOURS) == pytest.approx(colour.sRGB_to_XYZ(COLOURS / 255), abs=1e-9)
    assert (srgb.from_xyz(srgb.to_xyz(COLOURS)) == COLOURS).all()


@pytest.mark.filterwarnings("ignore:Aligning")
@pytest.mark.parametrize("name", ["D65", "A", "LED-B4"])
def test_tristimulus_values_agree_with_colour_science(name):
    lamp = colorimetry.illuminant(name)
    expected = colour.msds_to_XYZ(
        CHART,
        illuminant=colour.SpectralDistribution(lamp, WAVELENGTHS),
        shape=colour.SpectralShape(380, 780, 1),
        method="Integration",
    )
    assert 100 * CHART @ colorimetry.tristimulus_weights(lamp) == pytest.approx(expected, abs=1e-6)


def test_the_local_metric_is_ciede2000_for_small_errors():
    xyz = CHART[:18] @ colorimetry.tristimulus_weights()
    errors = xyz * np.random.default_rng(0).normal(0, 0.003, xyz.shape)
    metric = colorimetry.local_metric(xyz, colorimetry.difference)
    lengths = np.linalg.norm(metric @ errors[..., None], axis=(1, 2))
    assert lengths == pytest.approx(colorimetry.difference(xyz + errors, xyz), rel=0.03)
