import gc

import numpy as np
import pytest

from dermaflow.imaging.camera.lesions import paint_lesion
from dermaflow.imaging.camera.simulator import Dermatoscope
from dermaflow.nodes.camera.simulator import SimulatedCamera
from dermaflow.runtime import Harness


def frames(**settings):
    with Harness(
        SimulatedCamera, **{"width": 320, "height": 180, "fps": 500} | settings
    ) as harness:
        return np.stack([frame.pixels for frame in harness.acquire(count=3)["frames"]])


def test_the_seed_decides_the_frames():
    np.testing.assert_array_equal(frames(seed=1), frames(seed=1))
    assert np.abs(frames(seed=1).astype(int) - frames(seed=2)).mean() > 5


@pytest.mark.parametrize(("width", "height"), [(64, 64), (333, 517), (2000, 100)])
def test_any_size(width, height):
    assert frames(width=width, height=height).shape == (3, height, width, 3)


def test_the_hand_moves_and_goes_on_to_lesions_on_other_skin():
    scope = Dermatoscope(320, 180, dwell_s=4)

    def view(time_s):
        scope.render(time_s, out := np.empty((180, 320, 3), np.uint8))
        return out[..., 1].astype(int)

    assert np.abs(view(1) - view(2.5)).mean() > 2
    views = [view(4 * number + 1) for number in range(7)]
    skin = [np.median(view[:, 20:60]) for view in views]
    assert min(skin) < 70 and max(skin) > 150
    assert all(view[70:110, 140:180].mean() < tone for view, tone in zip(views, skin, strict=True))
    scope.close()


def test_painting_leaves_nothing_for_the_garbage_collector():
    """It counts objects and not bytes, so it would let hundreds of megabytes of maps pile up."""
    gc.collect()
    gc.disable()
    try:
        for number in range(6):
            paint_lesion(200, 150, 0, number)
        assert gc.collect() == 0
    finally:
        gc.enable()
