import tracemalloc

import h5py
import numpy as np
import pytest
from spectral.io import envi

from dermaflow.imaging.save import Enhancer, cube

ENHANCER = Enhancer.default()
PICTURE = np.random.default_rng(0).integers(0, 256, (70, 130, 3), np.uint8)


def test_hdf5(tmp_path):
    cube.export(ENHANCER, PICTURE, tmp_path / "cube.h5")
    with h5py.File(tmp_path / "cube.h5") as file:
        assert np.allclose(file["reflectance"], ENHANCER.reflectance(PICTURE), atol=1e-5)
        assert np.array_equal(file["reflectance"].dims[2][0], ENHANCER.wavelengths)
        assert "not measured" in file.attrs["description"]
        assert not file.attrs["calibrated"]


def test_envi_as_spectral_python_reads_it(tmp_path):
    cube.export(ENHANCER, PICTURE, tmp_path / "cube.hdr", step_nm=10)
    image = envi.open(str(tmp_path / "cube.hdr"))
    assert np.allclose(image.asarray(), ENHANCER.reflectance(PICTURE)[..., ::10], atol=1e-5)
    assert image.bands.centers == list(range(380, 781, 10))
    assert "not measured" in image.metadata["description"]


def test_memory_does_not_grow_with_the_picture(tmp_path):
    picture = np.resize(PICTURE, (450, 600, 3))  # All its spectra would take 433 MB.
    tracemalloc.start()
    cube.export(ENHANCER, picture, tmp_path / "cube.h5", step_nm=20)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40e6


def test_an_export_that_is_interrupted_or_too_large_leaves_nothing(tmp_path):
    def interrupt(rows):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cube.export(ENHANCER, PICTURE, tmp_path / "cube.hdr", progress=interrupt)
    with pytest.raises(ValueError, match="GB are free"):
        cube.export(ENHANCER, np.broadcast_to(PICTURE[0, 0], (10**6, 10**6, 3)), tmp_path / "a.h5")
    assert not list(tmp_path.iterdir())
