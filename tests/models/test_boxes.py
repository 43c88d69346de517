"""When a detector that knows every cancer may clear a frame."""

import numpy as np
import pytest

from dermaflow.models.boxes import sightings_of
from dermaflow.models.card import CLASSES, Card, Tier, model_folder
from dermaflow.models.reading import conclude

MOLE = (200, 150, 400, 300), "NV", 0.6
SKIN = np.full((450, 600, 3), 180, np.uint8)


def read(*candidates):
    update = {"classes": CLASSES, "tiers": {"live": Tier(threshold=0.1)}}
    card = Card.read(model_folder("shipped:ssdlite-save")).model_copy(update=update)
    boxes = np.array([box for box, *_ in candidates], np.float32)
    scores = [
        [score if name == label else 1e-3 for name in CLASSES] for _, label, score in candidates
    ]
    return conclude(sightings_of(boxes, np.array(scores, np.float32), card, SKIN), card, "live")


@pytest.mark.parametrize(
    ("candidates", "status", "refer"),
    [
        pytest.param([MOLE], "ok", False, id="a mole"),
        pytest.param([MOLE, ((205, 150, 400, 305), "MEL", 0.55)], "ok", True, id="a rival box"),
        pytest.param([MOLE, ((20, 20, 120, 120), "MEL", 0.24)], "uncertain", True, id="a hint"),
        pytest.param([((0, 0, 200, 150), "NV", 0.6)], "uncertain", None, id="out of view"),
        pytest.param([(MOLE[0], "NV", 0.2)], "uncertain", None, id="too faint for a box"),
        pytest.param([(MOLE[0], "MEL", 0.01)], "no_lesion", None, id="nothing"),
    ],
)
def test_a_frame_is_cleared_only_without_doubt(candidates, status, refer):
    reading = read(*candidates)
    assert (reading.status, reading.refer) == (status, refer)


def test_two_lesions_keep_their_own_scores():
    bcc, mole = read(MOLE, ((450, 300, 550, 400), "BCC", 0.5)).lesions
    assert min(bcc.probabilities["BCC"], mole.probabilities["NV"]) > 0.95
