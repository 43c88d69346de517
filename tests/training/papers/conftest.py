import cv2
import numpy as np
import pytest

from dermaflow.imaging.pictures import load_picture


@pytest.fixture(scope="package")
def lesions(tmp_path_factory):
    """Class folders of drawn lesions, with masks. Melanomas are speckled, and the rest smooth."""
    root = tmp_path_factory.mktemp("lesions")
    rng = np.random.default_rng(0)
    (root / "masks").mkdir()
    colours = {"ak": (90, 90, 230), "bcc": (200, 60, 90), "sk": (30, 90, 110), "mel": (70, 70, 70)}
    for name, colour in colours.items():
        (root / name).mkdir()
        for number in range(10):
            mask = np.zeros((120, 160), np.uint8)
            centre, axes = rng.integers((55, 45), (105, 75)), rng.integers(28, 42, 2)
            cv2.ellipse(mask, centre.tolist(), axes.tolist(), 0, 0, 360, 255, -1)
            speckle = np.kron(rng.choice([0, 180], (20, 20), p=[0.7, 0.3]), np.ones((6, 8))) * (
                name == "mel"
            )
            picture = np.where(mask[..., None], colour + speckle[..., None], (160, 175, 220))
            picture = (picture + rng.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)
            cv2.imwrite(root / name / f"{name}{number}.png", picture)
            cv2.imwrite(root / "masks" / f"{name}{number}.png", mask)
    return root


@pytest.fixture(scope="package")
def views(lesions):
    """A landscape, a portrait and a wide picture."""
    picture = load_picture(lesions / "bcc/bcc0.png")
    return [picture, picture.swapaxes(0, 1).copy(), cv2.resize(picture, (333, 190))]
