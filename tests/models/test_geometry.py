import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import mahalanobis

from dermaflow.models import novelty
from dermaflow.models.framing import resize, surround
from dermaflow.models.outlines import likeliest_place, trace


@pytest.mark.parametrize("size", [(600, 450), (1920, 1080), (100, 80)])
def test_resize_agrees_with_pillow(size):
    blobs = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
    picture = Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)
    reference = np.array(picture.resize((168, 168), Image.Resampling.BILINEAR), float)
    assert np.abs(resize(np.array(picture), 168, 168) - reference).mean() < 1


def test_resize_averages_noise_away():
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    assert resize(noise, 192, 128).std() < noise.std() / 4


@given(st.integers(2, 6000), st.integers(2, 6000), st.data())
def test_the_crop_holds_the_lesion_and_lies_in_the_frame(width, height, data):
    (x0, x1), (y0, y1) = (
        sorted(data.draw(st.sets(st.integers(0, side), min_size=2, max_size=2)))
        for side in (width, height)
    )
    left, top, right, bottom = map(round, surround((x0, y0, x1, y1), width, height, 1.3, 0.55))
    assert 0 <= left <= x0 < x1 <= right <= width
    assert 0 <= top <= y0 < y1 <= bottom <= height


def test_outlines_come_in_frame_pixels_largest_first_without_specks_or_faint_extras():
    odds = np.full((64, 96), -6, np.float32)
    odds[8:16, 8:16] = odds[32:, 48:] = odds[2, 90] = 6
    odds[40:50, 10:20] = 0.5
    assert [o.box for o in trace(odds, 960, 640)] == [(480, 320, 960, 640), (80, 80, 160, 160)]


@pytest.mark.parametrize(
    ("peak", "place"),
    [
        (np.s_[8:16, 80:90], (800, 80, 900, 160)),
        (np.s_[12:20, 58:68], (580, 120, 680, 200)),
        (np.s_[28:36, 40:50], (256, 96, 704, 544)),
        (np.s_[:, :], (256, 96, 704, 544)),
    ],
    ids=["at the edge", "off centre", "central", "flat"],
)
def test_with_no_outline_the_middle_is_looked_at_unless_the_odds_peak_elsewhere(peak, place):
    odds = np.full((64, 96), -9, np.float32)
    odds[peak] = -5
    assert trace(odds, 960, 640) == []
    assert likeliest_place(odds, 960, 640) == pytest.approx(place, abs=3)


def test_novelty_is_the_mahalanobis_distance_to_the_nearest_class(monkeypatch):
    monkeypatch.setattr(novelty, "SHRINKAGE", 0)
    points = np.random.default_rng(0).normal(size=(201, 5)) + np.arange(201)[:, None] % 2
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    new, known, odd = points[200], points[:200], np.arange(200) % 2
    means = np.array([known[odd == side].mean(0) for side in (0, 1)])
    inverse = np.linalg.inv(np.cov((known - means[odd]).T))
    wanted = min(mahalanobis(new, mean, inverse) for mean in means)
    assert novelty.Familiar.fit(known, odd).distance(7 * new) == pytest.approx(wanted, rel=1e-4)
