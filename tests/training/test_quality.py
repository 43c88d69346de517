import cv2
import numpy as np
import pytest

from dermaflow.imaging.camera.lesions import paint_lesion
from dermaflow.training.quality import effects, examples


def test_a_flat_spectrum_is_a_neutral_grey(tmp_path):
    bands = range(400, 701, 10)
    rows = [["row", *bands], [1, *[0.5] * len(bands)], [2, *[0.18] * len(bands)]]
    (tmp_path / "spectra.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    colours = effects.skin_colours(tmp_path / "spectra.csv")
    np.testing.assert_allclose(colours, [[118] * 3, [188] * 3], atol=1)


def test_plain_skin_holds_nothing_of_the_lesion():
    rgb = np.full((450, 600, 3), 200, np.uint8)
    rgb[100:350, 50:350] = 100
    assert (effects.plain_skin(rgb, rgb[..., 0] == 100) == 200).all()
    assert effects.plain_skin(rgb, np.ones((450, 600), bool)) is None


def test_a_copy_of_a_picture_is_never_on_both_sides_of_the_split(tmp_path):
    for number in range(12):
        for copy in "ab":
            cv2.imwrite(str(tmp_path / f"{copy}{number}.png"), paint_lesion(240, 200, 0, number))
    train, held_out = (
        [rgb.tobytes() for rgb in examples.other_pictures([tmp_path], held_out=side)]
        for side in (False, True)
    )
    assert len(train + held_out) == len(set(train + held_out)) == 12


def test_a_head_learns_to_tell_drawn_scenes_and_blur_from_sharp_lesions():
    torch = pytest.importorskip("torch")
    from dermaflow.imaging.quality.measures import detail, measure
    from dermaflow.training.quality.network import fit_head

    rng = np.random.default_rng(0)
    sharp = [paint_lesion(600, 450, 0, number) for number in range(12)]
    scenes = examples.of_other_things(iter([]), np.array([[150.0, 110, 90]]), rng, 0, 2)
    unfit = [effects.defocused(rgb, 5) for rgb in sharp] + [scene.rgb for scene in scenes]
    inputs = torch.from_numpy(np.stack([detail(measure(rgb).view) for rgb in sharp + unfit]))
    faulty = torch.arange(len(inputs)) >= len(sharp)
    torch.manual_seed(0)
    head = fit_head(inputs, faulty, width=32, dropout=0, epochs=300)
    assert ((head(inputs) > 0) == faulty).all()
