import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import entropy
from skimage import exposure, filters
from skimage.feature import graycomatrix, graycoprops

from dermaflow.imaging import gabor, glcm

pictures = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, min_side=5, max_side=24))


@settings(max_examples=20)
@given(pictures)
def test_the_bank_is_scikit_images(grey):
    for degrees, got in zip(gabor.ORIENTATIONS_DEG, gabor.magnitudes(grey), strict=True):
        theta = math.radians(degrees)
        kernel = {"theta": theta, "bandwidth": 2.5, "n_stds": 3.9 / math.cos(theta)}
        assert filters.gabor_kernel(0.3, **kernel).shape == (9, 9)
        wanted = np.hypot(*filters.gabor(grey.astype(float), 0.3, **kernel))
        np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize("degrees", gabor.ORIENTATIONS_DEG)
def test_stripes_excite_the_filter_that_faces_them(degrees):
    y, x = np.mgrid[:48, :48]
    along = x * math.cos(math.radians(degrees)) + y * math.sin(math.radians(degrees))
    stripes = (128 + 100 * np.cos(2 * np.pi * 0.3 * along)).astype(np.uint8)
    assert gabor.ORIENTATIONS_DEG[gabor.magnitudes(stripes).mean((1, 2)).argmax()] == degrees


def test_equalising_is_scikit_images_after_smoothing():
    grey = np.random.default_rng(0).normal(120, 25, (64, 64)).clip(0, 255).astype(np.uint8)
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    smooth = filters.correlate_sparse(grey.astype(float), binomial, mode="mirror")
    wanted = 255 * exposure.equalize_hist(np.floor(smooth + 0.5).astype(np.uint8))
    assert np.abs(gabor.equalise(grey) - wanted).max() <= 1


@settings(max_examples=30)
@given(pictures)
def test_the_texture_features_are_scikit_images_and_haralicks(grey):
    matrix = graycomatrix(grey, [1], [np.pi / 2], symmetric=True, normed=True)
    names = "contrast", "energy", "homogeneity", "correlation", "dissimilarity"
    wanted = {name: graycoprops(matrix, name).item() for name in names}
    i, j = np.indices((256, 256))
    gaps = np.bincount(np.abs(i - j).ravel(), matrix.ravel())
    wanted |= {
        "inertia": wanted["contrast"],
        "difference_entropy": entropy(gaps),
        "difference_variance": np.cov(np.arange(256), aweights=gaps, bias=True).item(),
    }
    got = dict(zip(glcm.FEATURES, glcm.features(grey), strict=True))
    assert got == pytest.approx(wanted, abs=1e-6)
