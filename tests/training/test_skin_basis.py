import numpy as np

from dermaflow.imaging.save.calibrating import rmse
from dermaflow.imaging.save.colorimetry import tristimulus_weights
from dermaflow.training.save import measured, prior, skin


def test_a_short_training_learns_skin(data):
    folder = data / "spectra"
    issa, nist = measured.issa(folder, "train"), measured.nist(folder, "train")
    basis = skin.fit(issa, nist, measured.Pigments.read(folder), steps=500)
    unseen = measured.nist(folder, "val")
    assert rmse(basis.reflectance(unseen @ tristimulus_weights()), unseen).mean() < 0.025


def test_completing_a_spectrum_beats_holding_its_ends(data):
    whole, unseen = (measured.nist(data / "spectra", split) for split in ("train", "val"))
    held = np.pad(unseen[:, measured.VISIBLE], [(0, 0), (20, 80)], mode="edge")
    completed = prior.complete(held, whole)
    assert np.array_equal(completed[:, measured.VISIBLE], unseen[:, measured.VISIBLE])
    assert rmse(completed, unseen).mean() < rmse(held, unseen).mean() / 2
