import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

from dermaflow.imaging.camera.lesions import paint_lesion
from dermaflow.imaging.camera.simulator import Dermatoscope
from dermaflow.imaging.pictures import find_files, load_picture
from dermaflow.imaging.quality import gate
from dermaflow.imaging.save import Enhancer
from dermaflow.nodes.dermoscopy.quality import QualityGate
from dermaflow.protocols import Frame, Origin
from dermaflow.runtime import Harness
from dermaflow.training.quality import effects, examples

ORIGIN = Origin(source="camera", seq=7, time_ns=1)
LESION = paint_lesion(600, 450, seed=0, number=0)


@pytest.fixture(scope="module")
def judge():
    with Harness(QualityGate) as harness:

        def judge(rgb):
            harness.feed("frames", Frame(origin=ORIGIN, pixels=rgb))
            return harness.sent["frames"].pop()

        yield judge


@pytest.fixture(scope="module")
def rejected(judge):
    return lambda pictures: np.mean([bool(judge(rgb).quality.problem) for rgb in pictures])


@pytest.fixture(scope="module")
def real(data):
    return {f: load_picture(f) for f in examples.dermoscopy_files(data / "dermoscopy", "val")[::5]}


def rng():
    return np.random.default_rng(0)


def test_a_fit_frame_goes_on_unchanged(judge):
    frame = judge(LESION)
    assert (frame.origin, frame.quality.problem, frame.quality.glare) == (ORIGIN, None, 0)
    assert frame.quality.sharpness > 0.5 > judge(effects.defocused(LESION, 5)).quality.sharpness
    np.testing.assert_array_equal(frame.pixels, LESION)


UNFIT = {
    "defocus": (effects.defocused(LESION, 5), gate.BLURRED),
    "motion": (effects.smeared(LESION, 35, 0.5), gate.BLURRED),
    "blur in a sharp ring": (effects.ringed(effects.defocused(LESION, 6), 1, 0.01), gate.BLURRED),
    "reflections": (effects.with_glare(LESION, rng(), 0.08), gate.GLARE),
    "overexposed": (effects.scaled(LESION, 1.8), gate.OVEREXPOSED),
    "white": (np.full_like(LESION, 255), gate.OVEREXPOSED),
    "lamp off": (effects.scaled(LESION, 0.15), gate.DARK),
    "lens cap": (effects.noisy(np.full_like(LESION, 6), rng(), 3), gate.DARK),
    "finger": (effects.noisy(np.full_like(LESION, (150, 30, 20)), rng(), 1), gate.BLANK),
    "half covered": (LESION * (np.arange(600) > 300)[:, None], gate.COVERED),
    "tiny": (LESION[::10, ::10], gate.TOO_SMALL),
    "face": (skimage.data.astronaut()[30:220, 130:320], gate.NOT_SKIN),
    "cat": (skimage.data.chelsea(), gate.NOT_SKIN),
    "table": (skimage.data.coffee(), gate.NOT_SKIN),
    "text": (np.dstack([skimage.data.page()] * 3), gate.NOT_SKIN),
    "histology": (skimage.data.immunohistochemistry(), gate.NOT_SKIN),
    "retina": (skimage.data.retina(), gate.NOT_SKIN),
    "noise": (rng().integers(0, 256, LESION.shape, np.uint8), gate.NOT_SKIN),
}


@pytest.mark.parametrize("name", UNFIT)
def test_the_operator_is_told_what_is_wrong(judge, name):
    rgb, advice = UNFIT[name]
    assert judge(rgb).quality.problem == advice


def test_a_grey_picture_is_not_scored(judge):
    assert judge(LESION[..., [1, 1, 1]]).quality.problem in (gate.NO_COLOUR, gate.NOT_SKIN)


@pytest.mark.parametrize("size", [(320, 240), (1920, 1080)])
def test_the_simulator_passes_but_for_when_it_is_lifted(judge, size):
    scope, rgb = Dermatoscope(*size, dwell_s=1), np.empty((*size[::-1], 3), np.uint8)
    for lesion in range(7):
        scope.render(lesion + 0.4, rgb)
        assert judge(rgb).quality.problem is None
    scope.render(6.95, rgb)
    assert judge(rgb).quality.problem
    scope.close()


@settings(max_examples=40)
@given(st.integers(1, 900), st.integers(1, 900), st.floats(0, 1), st.floats(0, 1))
def test_a_frame_of_any_shape_and_shadow_gets_a_verdict(judge, width, height, across, down):
    rgb = cv2.resize(LESION, (width, height))
    rgb[: round(down * height)] = rgb[:, : round(across * width)] = 0
    assert 0 <= judge(rgb).quality.sharpness <= 1


def test_real_pictures_pass_at_any_resolution(rejected, real, data):
    assert rejected(real.values()) <= 0.03
    assert rejected(map(load_picture, find_files([data / "dermoscopy/originals"]))) == 0


def test_a_ring_need_not_be_quite_black(rejected, real):
    ringed = (effects.ringed(np.pad(rgb, [(0,), (100,), (0,)]), 1.05) for rgb in real.values())
    assert rejected(effects.flared(rgb, 35) for rgb in ringed) <= 0.03


def test_dark_skin_is_not_darkness(rejected, real, data):
    darkest = effects.skin_colours(data / "spectra/skin_issa.csv")[0]
    assert rejected(effects.toned(rgb, darkest) for rgb in real.values()) <= 0.03


def test_real_pictures_in_false_colours_are_rejected(rejected, real):
    pictures = list(real.values())[::4]
    assert rejected(map(Enhancer.default().enhance, pictures)) > 0.95
    assert rejected((rgb[..., 1:2] * (1, 0.8, 0.75)).astype(np.uint8) for rgb in pictures) > 0.95


def test_plain_skin_mostly_passes(rejected, real):
    beside = [examples.skin_beside_lesion(file, rgb) for file, rgb in real.items()]
    assert rejected(rgb for rgb in beside if rgb is not None) <= 0.15


def test_real_blur_and_ultrasound_are_rejected(rejected, real, data):
    assert rejected(effects.defocused(rgb, 5) for rgb in real.values()) >= 0.98
    assert rejected(map(load_picture, find_files([data / "ultrasound/skin"]))) == 1
