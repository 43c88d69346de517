from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.imaging.field import Field
from dermaflow.models.card import CANCERS, CLASSES, Card, Finder, Novelty, Pass, Tier
from dermaflow.models.outlines import MOST_LESIONS, Outline
from dermaflow.models.reading import Sighting, conclude

CLEAR = Outline((100, 100, 300, 300), ((100, 100), (300, 100), (300, 300)), 0.95)


def card(classes=CLASSES):
    tier = Tier(passes=(Pass(file="c.onnx", side=224),), threshold=0.2)
    return Card(
        architecture="test",
        classes=classes,
        input="rgb",
        finder=Finder(file="f.onnx", width=192, height=128, licence=""),
        tiers={"live": tier, "capture": tier},
        novelty=Novelty(file="n.npz", limit=10),
        licence="",
        sha256=dict.fromkeys(["c.onnx", "f.onnx", "n.npz"], ""),
    )


def sighting(name, classes=CLASSES, outline=CLEAR, presence=5, novelty=1, logits=None):
    logits = 8.0 * np.equal(classes, name) if logits is None else np.array(logits)
    return Sighting(outline, logits, presence, np.zeros(2), novelty, np.zeros(1), (0, 0, 1, 1))


def answer(*sightings, classes=CLASSES):
    reading = conclude(sightings, card(classes), "live")
    return reading.status, reading.refer


def test_a_nevus_is_cleared_and_a_melanoma_referred():
    assert answer(sighting("NV")) == ("ok", False)
    assert answer(sighting("MEL")) == ("ok", True)


def test_a_lesion_that_is_partly_out_of_view_can_be_referred_but_not_cleared():
    assert answer(replace(sighting("NV"), cut=0.4)) == ("uncertain", None)
    assert answer(replace(sighting("MEL"), cut=0.4)) == ("ok", True)


def test_the_share_of_an_outline_on_the_edge_of_the_frame():
    square = Outline((0, 100, 200, 300), ((0, 100), (200, 100), (200, 300), (0, 300)), 1)
    skin = Field(np.full((450, 600, 3), 180, np.uint8))
    # Each side is 57 cells long, and the edge, two cells deep, takes in the ends of its neighbours.
    assert square.share_on_edge(skin) == (57 + 3) / (4 * 57)
    assert square.moved(50, 0).share_on_edge(skin) == 0
    assert square.moved(399, 149).share_on_edge(skin) == (2 * 57 + 3) / (4 * 57)


@pytest.mark.parametrize("black", [0, 16, 45])
def test_a_dark_border_is_an_edge_but_a_black_lesion_is_not(black):
    frame = np.full((450, 800, 3), black, np.uint8)
    frame[:, 100:700] = 180
    frame[150:350, 300:500] = black
    mole = Outline((300, 150, 500, 350), (), 1)
    assert mole.share_on_edge(Field(frame)) == 0
    assert mole.moved(200, 0).share_on_edge(Field(frame)) == pytest.approx(0.3, abs=0.02)


def test_the_most_suspicious_lesion_speaks_for_the_frame():
    reading = conclude([sighting("NV"), sighting("BCC")], card(), "live")
    assert reading.refer
    assert [lesion.probabilities["BCC"] > 0.9 for lesion in reading.lesions] == [True, False]


@pytest.mark.parametrize(
    "doubt",
    [
        {"novelty": 11},
        {"outline": None},
        {"presence": -1},
        {"outline": Outline((0, 0, 20, 20), ((0, 0),), 0.95)},
    ],
)
def test_doubt_never_clears_and_never_withdraws_a_referral(doubt):
    assert answer(sighting("NV", **doubt)) == ("uncertain", None)
    assert answer(sighting("NV"), sighting("NV", **doubt)) == ("uncertain", None)
    assert answer(sighting("MEL", **doubt)) == ("uncertain", True)


def test_a_frame_with_lesions_left_unscored_is_not_cleared():
    assert answer(*[sighting("NV")] * MOST_LESIONS) == ("uncertain", None)


@pytest.mark.parametrize("presence", [-3, 2])
def test_no_lesion_is_when_neither_network_is_sure_of_one(presence):
    assert answer(sighting("NV", outline=None, presence=presence)) == ("no_lesion", None)


def test_a_model_that_lacks_a_cancer_never_clears():
    trio = "AK", "BCC", "SK"
    reading = conclude([sighting("SK", trio)], card(trio), "live")
    assert reading.refer is None
    assert "MEL, SCC" in reading.reason


def test_a_class_of_unknown_nature_is_not_taken_for_benign():
    classes = (*CLASSES, "MERKEL")
    assert answer(sighting("MERKEL", classes), classes=classes) == ("ok", None)


def test_a_model_with_no_malignant_class_gives_no_malignancy():
    classes = "NV", "SK"
    [lesion] = conclude([sighting("NV", classes)], card(classes), "live").lesions
    assert lesion.malignancy is None


@given(st.lists(st.floats(-50, 50), min_size=8, max_size=8), st.floats(0, 20))
def test_referral_follows_the_threshold(logits, novelty):
    reading = conclude([sighting(None, logits=logits, novelty=novelty)], card(), "live")
    [lesion] = reading.lesions
    assert sum(lesion.probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert lesion.malignancy == pytest.approx(sum(map(lesion.probabilities.get, CANCERS)), abs=1e-4)
    assert (reading.refer is True) == (lesion.malignancy >= 0.2)
    assert reading.refer is not False or reading.status == "ok"
