import numpy as np
import pytest
from scipy import fft, signal, stats
from skimage.filters import threshold_otsu

from dermaflow.imaging.ultrasound import blocks
from dermaflow.imaging.ultrasound.bmode import compress, envelope, to_bmode
from dermaflow.imaging.ultrasound.drawing import Canvas, palette
from dermaflow.imaging.ultrasound.formats import ultrasonix
from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import OFFSET, Probe, scan

EVEN = Skin(0.3, 0, 0, 0, dermis_mm=9, mottle_db=0, follicles=0)


@pytest.fixture(scope="module")
def rf():
    return scan(Skin(tumours=(Tumour(),)), Probe(), np.random.default_rng(0))


@pytest.mark.parametrize("samples", [1024, 777])
def test_envelope_matches_scipys_hilbert_transform(rf, samples):
    expected = np.abs(signal.hilbert(rf[:samples] - float(OFFSET), axis=0))[30:-30]
    got = envelope(rf[:samples], band_pass=False)[0][30:-30]
    assert np.abs(got - expected).mean() < 0.003 * expected.mean()


def test_the_offset_makes_no_difference(rf):
    signed = (rf.astype(np.int32) - OFFSET).astype(np.int16)
    assert np.abs(to_bmode(rf)[0].astype(int) - to_bmode(signed)[0]).max() <= 1


def test_band_pass_removes_hum_and_keeps_echoes(rf):
    hum = 150 * np.sin(2 * np.pi * 0.02 * np.arange(1024))[:, None]
    clean, humming = envelope(rf)[0], envelope((rf + hum).astype(np.float32))[0]
    assert np.median(np.abs(humming - clean)) < 3
    assert clean[300:600].mean() == pytest.approx(
        envelope(rf, band_pass=False)[0][300:600].mean(), 0.03
    )


def test_the_transmit_pulse_does_not_wrap_round(rf):
    loud = rf.astype(np.float32)
    loud[:8] += 1e5 * np.cos(np.pi / 2 * np.arange(8))[:, None]
    assert envelope(loud)[0][-4:].mean() < 1.2 * envelope(rf)[0][-4:].mean()


def test_compression_is_linear_in_decibels_and_gain_in_depth():
    steps = np.repeat(np.float32([1, 0.1, 0.01, 1e-5]), 20)[:, None] * np.ones(40, np.float32)
    assert compress(steps, 60)[::20, 0].tolist() == [255, 170, 85, 0]
    ramp = compress(np.ones((100, 40), np.float32), 60, gain_db=30)[:, 0]
    assert np.abs(ramp - np.linspace(127.5, 255, 100)).max() <= 1


def test_silence_is_black():
    assert not to_bmode(np.full((64, 32), 2048, np.uint16))[0].any()


def test_real_rf_shows_its_inclusion_and_its_echo_frequency(data):
    echoes = next(ultrasonix.read(data / "ultrasound/rf/ultrasonix/phantom_inclusions.rf"))
    pixels, centre = to_bmode(echoes.samples)
    assert centre * 40 == pytest.approx(5.4, abs=0.5)
    assert pixels[1700:1800, 190:210].mean() > pixels[1700:1800, 20:60].mean() + 25


def test_simulated_speckle_is_rayleigh():
    probe = Probe(gain_db_per_mm=9, membrane_mm=None)
    amplitude = envelope(scan(EVEN, probe, np.random.default_rng(1)))[0][390:500]
    assert amplitude.mean() / amplitude.std() == pytest.approx(
        stats.rayleigh.mean() / stats.rayleigh.std(), abs=0.06
    )


def test_simulated_tissue_absorbs_high_frequencies_most():
    probe = Probe(gain_db_per_mm=0, focal_zone_mm=99, noise_db=-90)
    rf = scan(EVEN, probe, np.random.default_rng(2))
    (near, near_centre), (far, far_centre) = envelope(rf[128:256]), envelope(rf[512:640])
    lost_db = 2 * EVEN.attenuation * 50 * 384 * probe.sample_mm / 10
    assert 20 * np.log10(near.mean() / far.mean()) == pytest.approx(lost_db, abs=1)
    assert 50 > near_centre * 200 > far_centre * 200 + 3


@pytest.mark.parametrize("block", [4, 16, 32])
def test_published_map_matches_scipy_and_scikit_image(rf, block):
    pixels, _ = to_bmode(rf)
    tiles = pixels.reshape(-1, block, 384 // block, block).astype(float)
    magnitudes = np.abs(fft.dctn(tiles, axes=(1, 3), norm="ortho"))
    expected = (magnitudes.sum(axis=(1, 3)) - magnitudes[:, 0, :, 0]) / (block**2 - 1)
    np.testing.assert_allclose(blocks.dct_activity(pixels, block), expected, atol=1e-3)
    assert (
        np.mean(blocks.published_map(pixels, block) == (expected <= threshold_otsu(expected)))
        > 0.97
    )


def test_default_map_marks_a_dark_disc_and_not_water_or_attenuation():
    y, x = np.mgrid[:400, :300]
    tissue = np.where(y < 60, 10, 200 - y / 3) + np.random.default_rng(0).normal(0, 15, y.shape)
    assert not blocks.echo_poor_map(tissue.clip(0, 255).astype(np.uint8), 16).any()
    disc = np.hypot(y - 180, x - 90) < 45
    marked = blocks.echo_poor_map((tissue - 90 * disc).clip(0, 255).astype(np.uint8), 16)
    assert marked.shape == (25, 19)
    assert np.argwhere(marked).mean(axis=0) * 16 + 8 == pytest.approx([180, 90], abs=12)


def test_a_drawing_has_true_proportions_and_a_true_scale_bar():
    rgb = Canvas(np.zeros((1000, 400), np.uint8), 0.004, 0.025).rgb
    assert rgb.shape == (410, 1024, 3)
    assert np.count_nonzero(rgb[:, 14].all(axis=1)) == pytest.approx(102.4, abs=4)


def test_a_drawing_of_unknown_spacing_has_no_scale_bar():
    assert not Canvas(np.zeros((1000, 400), np.uint8), None, None).rgb[:, :20].any()


@pytest.mark.parametrize("name", ["grey", "skin", "hot", "viridis"])
def test_colour_maps_run_from_dark_to_bright(name):
    colours = palette(name).astype(int)
    assert colours.shape == (256, 3)
    assert colours[-1].sum() > colours[0].sum() + 300
