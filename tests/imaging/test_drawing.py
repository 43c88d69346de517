import numpy as np
import pytest

from dermaflow.imaging.drawing import AMBER, SLATE, captioned

PICTURE = np.full((300, 640, 3), (200, 150, 140), np.uint8)


def test_the_caption_leaves_the_picture_untouched():
    page = captioned(PICTURE, ["Refer", "Thickness 1.2 mm ± 40 µm"], simulated=False)
    np.testing.assert_array_equal(page[:300], PICTURE)
    assert page[300:].max() > 200


@pytest.mark.parametrize("line", ["many short words " * 30, "C:/one/long/path" * 30])
def test_long_lines_wrap_inside_the_margins(line):
    page = captioned(PICTURE, ["Refer", line], simulated=False)
    assert len(page) > len(captioned(PICTURE, ["Refer", "short"], simulated=False)) + 60
    assert (page[300:, -8:] == SLATE).all()


def test_simulated_is_stamped_on_the_picture_itself():
    assert (captioned(PICTURE, [], simulated=True) == AMBER).all(axis=2)[:300].sum() > 500


def test_a_narrow_picture_is_given_room_for_words():
    assert captioned(PICTURE[:, :40], ["Refer"], simulated=True).shape[1] >= 480
