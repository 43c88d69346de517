import csv
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import CLASSES, SHIPPED, Card
from dermaflow.nodes.dermoscopy.detector import Detector
from dermaflow.nodes.dermoscopy.save import Save
from dermaflow.protocols import Origin
from dermaflow.protocols.dermoscopy import EnhancedFrame, Frame, Quality
from dermaflow.protocols.messages import Subject
from dermaflow.runtime.harness import Harness
from dermaflow.runtime.node import Feed, Node, SettingError
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.metrics import overlap
from dermaflow.training.video import SCENES, film, has_skin_to_spare, side_by_side

ORIGIN = Origin(source="test", seq=0, time_ns=0)


@pytest.fixture(scope="module")
def detect():
    with Harness(Detector) as harness:

        def feed(pixels, **fields):
            harness.feed("frames", Frame(origin=ORIGIN, pixels=pixels, **fields))
            [finding] = harness.sent.pop("findings")
            return finding

        yield feed


@pytest.fixture
def model(tmp_path):
    """A copy of the shipped model whose card may be changed."""

    def copy(**changes):
        shutil.copytree(SHIPPED, tmp_path / "model")
        card = json.loads((SHIPPED / "card.json").read_text())
        (tmp_path / "model/card.json").write_text(json.dumps(card | changes))
        return tmp_path / "model"

    return copy


def skin(width, height, *moles, tone=(222, 175, 155)):
    """Drawn skin with round moles, each given as x, y and radius."""
    picture = np.full((height, width, 3), tone, np.float32)
    for x, y, radius in moles:
        cv2.circle(picture, (x, y), radius, (110, 65, 45), cv2.FILLED)
    grain = cv2.resize(np.random.default_rng(0).normal(1, 0.02, (90, 120)), (width, height))
    return (cv2.blur(picture, (9, 9)) * grain[..., None]).astype(np.uint8)


@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920), (900, 900)])
def test_an_off_centre_lesion_is_boxed_in_the_frames_own_pixels(detect, size):
    finding = detect(skin(*size, (650, 300, 170)))
    assert overlap(finding.box, (480, 130, 820, 470)) > 0.7
    assert set(finding.probabilities) == set(CLASSES)
    row, column = np.unravel_index(finding.heat_map.argmax(), finding.heat_map.shape)
    hottest = np.multiply((column, row), size) / finding.heat_map.shape[::-1]
    assert np.abs(hottest - (650, 300)).max() < 300


def test_each_lesion_has_its_own_scores_and_the_worst_leads(detect):
    finding = detect(skin(1920, 1080, (450, 500, 200), (1450, 600, 130)))
    first, second = finding.detections
    assert first.malignancy >= second.malignancy
    assert (finding.box, finding.malignancy) == (first.box, first.malignancy)


@pytest.mark.parametrize("tone", [(235, 195, 180), (190, 140, 110), (95, 62, 48)])
def test_plain_skin_has_no_lesion_and_no_verdict(detect, tone):
    finding = detect(skin(1280, 720, tone=tone))
    assert finding.status == "no_lesion"
    assert finding.refer is finding.probabilities is finding.box is None


def test_what_is_not_skin_is_never_ok(detect):
    rows, columns = np.indices((450, 600))
    cloth = np.where((rows // 12 + columns // 12)[..., None] % 2, (40, 60, 130), (200, 200, 210))
    noise = np.random.default_rng(0).integers(0, 256, (450, 600, 3))
    for picture in (cloth, noise, np.zeros((450, 600, 3)), np.full((1, 1, 3), 99)):
        assert detect(picture.astype(np.uint8)).status in ("uncertain", "no_lesion")


def test_an_exams_capture_gets_the_capture_tier():
    captured = ORIGIN.model_copy(
        update={"subject": Subject(exam="20270102-120000-abcdef", lesion=1, capture=1)}
    )
    with Harness(Detector) as harness:
        for origin in (ORIGIN, captured, ORIGIN):
            harness.feed("frames", Frame(origin=origin, pixels=skin(600, 450, (300, 200, 90))))
    tiers = [finding.model.split("-")[1] for finding in harness.sent["findings"]]
    assert tiers == ["live", "capture", "live"]


def test_cuda_is_used_or_refused_but_never_silently_replaced():
    harness = Harness(Detector, device="cuda")
    try:
        harness.node.start()
    except SettingError as error:
        assert error.key == "device"
    else:
        assert harness.facts["device"] == "cuda"


def test_an_unfit_frame_is_not_scored(detect):
    quality = Quality(problem="Hold still.", sharpness=0, glare=0)
    finding = detect(skin(600, 450, (300, 200, 90)), quality=quality)
    assert (finding.status, finding.reason) == ("rejected", "Hold still.")
    assert finding.refer is finding.probabilities is finding.malignancy is None


def test_real_cancers_are_referred_and_nevi_less_often(detect, data):
    with (data / "dermoscopy/labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"][::4]

    def referred(*labels):
        names = [row["image"] for row in rows if row["label"] in labels]
        pictures = (load_picture(data / f"dermoscopy/images/{name}.jpg") for name in names)
        return np.mean([detect(picture).refer is True for picture in pictures])

    assert referred("MEL", "BCC", "SCC", "AK") > 0.9
    assert referred("NV") < 0.6


def test_a_faint_cancer_is_not_lost_beside_a_dark_nevus(detect, data):
    samples = [
        s for s in read_dataset(data / "dermoscopy", print) if s.split == "val" and s.outlined
    ]
    nevi = [sample for sample in samples if sample.label == "NV"][::5]
    faint = [sample for sample in samples if sample.label in ("BCC", "AK", "SCC")][::4]
    findings = [detect(side_by_side(*pair)) for pair in zip(nevi, faint, strict=False)]
    assert np.mean([len(finding.detections) >= 2 for finding in findings]) > 0.8
    assert np.mean([finding.refer is False for finding in findings]) < 0.08


def test_a_small_faint_cancer_off_centre_is_seldom_taken_for_plain_skin(detect, data):
    samples = read_dataset(data / "dermoscopy", print)
    faint = [s for s in samples if s.split == "val" and s.label == "BCC" and has_skin_to_spare(s)]
    findings = [detect(film(sample, SCENES["small, off centre"])[1]) for sample in faint]
    assert any(finding.refer and finding.box is None for finding in findings)
    assert np.mean([finding.status == "no_lesion" for finding in findings]) < 0.08


@pytest.mark.parametrize("border", [0, 60])
def test_half_a_nevus_is_not_cleared(detect, data, border):
    samples = read_dataset(data / "dermoscopy", print)
    nevi = [s for s in samples if s.split == "val" and s.label == "NV" and s.outlined][::4]
    halves = (load_picture(sample.path)[:, :300] for sample in nevi)
    findings = [detect(np.pad(half, [(0,), (border,), (0,)])) for half in halves]
    assert np.mean([finding.refer is False for finding in findings]) < 0.1


def test_a_save_model_is_refused_white_light_and_other_renderings(model):
    save = Feed(Save, Save.Config(), "frames", EnhancedFrame)
    config = Detector.Config(model=model(input="save", rendering=save.config.rendering()))
    Detector.check(config, {"frames": [save]})
    with pytest.raises(SettingError, match="white light"):
        Detector.check(config, {"frames": [Feed(Node, Node.Config(), "frames", Frame)]})


def test_another_rendering_is_refused_by_check_and_frame_by_frame(model):
    folder = model(input="save", rendering="trained-on")
    save = Feed(Save, Save.Config(), "frames", EnhancedFrame)
    with pytest.raises(SettingError, match="trained-on"):
        Detector.check(Detector.Config(model=folder), {"frames": [save]})
    pixels = skin(60, 45)
    frame = EnhancedFrame(
        origin=ORIGIN, pixels=pixels, enhanced=pixels, mode="", rendering="other", calibrated=False
    )
    with Harness(Detector, model=folder) as harness, pytest.raises(ValueError, match="given other"):
        harness.feed("frames", frame)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version"),
        ({"modality": "ultrasound"}, "no dermoscopy model card: modality"),
        ({"input": "save"}, "names a rendering"),
        ({"novelty": {"file": "../novelty.npz", "limit": 1}}, "novelty: file"),
        ({"sha256": Card.read(SHIPPED).sha256 | {"finder.onnx": "0"}}, "finder.onnx is damaged"),
    ],
)
def test_a_faulty_card_is_refused_with_its_cause(model, changes, cause):
    with pytest.raises(SettingError, match=cause):
        Detector.check(Detector.Config(model=model(**changes)), {})


def test_check_imports_no_runtime_and_serving_no_torch():
    script = """
import sys
from dermaflow.nodes.dermoscopy.detector import Detector
from dermaflow.runtime.harness import Harness
Detector.check(Detector.Config(), {})
assert not {"onnxruntime", "cv2"} & set(sys.modules)
Harness(Detector, tier="capture").node.start()
import dermaflow.training.report
assert not {"torch", "sklearn", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
