from dataclasses import replace

import numpy as np
import pytest
import torch

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.boxes import BoxModel, strongest
from dermaflow.models.card import Card, sha256
from dermaflow.training import architectures
from dermaflow.training.backbones import create_backbone
from dermaflow.training.detectors import pipeline, shrinking, ssd
from dermaflow.training.detectors.recipes import DETECTORS
from dermaflow.training.detectors.task import Detecting
from dermaflow.training.examples import Pool
from dermaflow.training.export import export_detector
from dermaflow.training.runs import Plan
from dermaflow.training.samples import Mark
from dermaflow.training.survey import renderer, rendering


def task_for(plan, lesions):
    pool = Pool(pipeline.usable(lesions, plan, print))
    return Detecting(pipeline.recipe_for(plan), pool, renderer("rgb"))


@pytest.mark.parametrize(
    "plan", [Plan("yolov8"), Plan("ssd"), Plan("yolo11", preset="paper", side=96)]
)
def test_boxes_move_with_their_pictures(plan, lesions):
    task = task_for(plan, lesions)
    samples = [sample for sample in task.pool.samples if sample.label == "SK"] * 3
    pictures, targets = task.batch(samples, np.random.default_rng(0))
    assert len(targets) > 25
    for number, label, *box in targets.tolist():
        blue = pictures[int(number), ..., 2].numpy()
        rows, columns = np.nonzero(blue < (int(blue.min()) + int(blue.max())) / 2 - 10)
        drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        if not (blue == 114).all(1).any():  # Grey padding would pass for lesion.
            assert box == pytest.approx(drawn, abs=2.5)
        assert task.pool.classes[int(label)] == "SK"


def test_each_lesion_of_a_mixed_picture_keeps_its_class(lesions):
    task = task_for(Plan("ssd", preset="paper", side=64), lesions)
    others = Mark("SK", (0.1, 0.1, 0.3, 0.3)), Mark("RULER", (0.8, 0.8, 1, 1))
    mixed = replace(task.pool.samples[0], others=others)
    _, targets = task.batch([mixed], np.random.default_rng(0))
    assert [task.pool.classes[int(label)] for label in targets[:, 1]] == [mixed.label, "SK"]


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_lowers_its_loss(name, lesions):
    torch.manual_seed(0)
    task = task_for(Plan(name, side=64), lesions)
    network = task.network(pretrained=False)
    pictures, targets = task.batch(task.pool.samples[::10], np.random.default_rng(0))
    optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], 1e-4)
    losses = []
    for _ in range(4):
        optimiser.zero_grad()
        loss = task.loss(network(pictures), targets[targets[:, 0] > 0])  # One has no lesion.
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert min(losses[1:]) < losses[0]


def test_ssdlites_backbone_computes_what_timms_does():
    recipe, pictures = DETECTORS["ssdlite"], torch.randn(1, 3, 64, 64)
    ours = torch.nn.Sequential(*ssd.ssd_lite(recipe, 3, pretrained=True).eval().layers())
    wanted = create_backbone(recipe.backbone, True).eval().forward_features(pictures)
    torch.testing.assert_close(ours(pictures), wanted, atol=1e-3, rtol=1e-3)


@pytest.fixture(scope="module")
def ssdlite(lesions, tmp_path_factory):
    out = tmp_path_factory.mktemp("ssdlite")
    plan = Plan("ssdlite", classes=("ak", "Basal cell carcinoma", "SK"), side=64, epochs=25)
    pipeline.train(plan, lesions, out, print)
    network = ssd.ssd_lite(pipeline.recipe_for(plan), 3, pretrained=False)
    network.load_state_dict(torch.load(out / "checkpoints/ssdlite.pt")["average"])
    return out, network.eval()


def assert_torchvisions_boxes(model, network, views, tolerance):
    network.detector.nms_thresh = 1  # Its suppression is within each class, and ours across them.
    for picture in views:
        with torch.no_grad():
            (wanted,) = network.detector([torch.from_numpy(picture).permute(2, 0, 1) / 255])
        rows = np.c_[
            wanted["boxes"].numpy() / 100, wanted["scores"].numpy(), wanted["labels"].numpy()
        ]
        boxes, scores = model.candidates(picture)
        kept = strongest(boxes, scores.max(1), 0.9 * rows[0, 4], model.card.finder.overlap)
        assert scores[kept[0]].max() == pytest.approx(rows[0, 4], abs=tolerance)
        for index in kept:
            ours = [*boxes[index] / 100, scores[index].max(), scores[index].argmax() + 1]
            assert np.abs(rows - ours).max(1).min() < tolerance


def test_ssdlites_served_boxes_are_torchvisions(ssdlite, views):
    assert_torchvisions_boxes(BoxModel(ssdlite[0]), ssdlite[1], views, 0.02)


def test_ssds_served_boxes_are_torchvisions_and_survive_int8(ssdlite, views, tmp_path):
    torch.manual_seed(0)
    recipe = pipeline.recipe_for(Plan("ssd", side=64))
    network = ssd.ssd_vgg(recipe, 3, pretrained=False).eval()

    def served(file):
        update = {"finder": recipe.served(file, ""), "sha256": {file: sha256(tmp_path / file)}}
        return BoxModel(tmp_path, card=Card.read(ssdlite[0]).model_copy(update=update))

    export_detector(network, tmp_path / "a.onnx", [views[0][:64, :64].copy()], any_size=False)
    model = served("a.onnx")
    assert_torchvisions_boxes(model, network, views, 0.02)
    shrinking.quantise(tmp_path / "a.onnx", tmp_path / "b.onnx", [model.feed(v)[0] for v in views])
    assert (tmp_path / "b.onnx").stat().st_size < (tmp_path / "a.onnx").stat().st_size / 3
    scores = [each.candidates(views[0])[1] for each in (model, served("b.onnx"))]
    assert np.abs(scores[0] - scores[1]).mean() < 0.02


def test_a_model_of_three_classes_never_clears_a_lesion(ssdlite, lesions):
    model = BoxModel(ssdlite[0])
    assert Card.read(ssdlite[0]).classes == ("AK", "BCC", "SK")
    tier = model.card.tiers["live"].model_copy(update={"threshold": 1.0})
    model.card = model.card.model_copy(update={"tiers": {"live": tier}})
    readings = [model.read(load_picture(path)) for path in lesions.glob("sk/*.png")]
    assert {reading.refer for reading in readings} == {None}
    assert any("cannot rule out cancer" in reading.reason for reading in readings)


def test_the_paper_preset_is_the_published_protocol():
    plans = [Plan(name, "save", preset="paper") for name in DETECTORS]
    recipes = [pipeline.recipe_for(plan) for plan in plans]
    assert [recipe.sides[0] for recipe in recipes] == [640, 640, 640, 300, 320]
    assert {(r.epochs, r.batch, r.served("a", "").confidence) for r in recipes} == {(500, 32, 0.6)}
    assert rendering("save", plans[0].mode).startswith("paper-")


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (Plan("ssd", "both"), "rgb or save"),
        (Plan("ssd", trials=2), "--trials is for gabor-cnn"),
        (Plan("mobilenet", preset="paper"), "--preset is for yolov8"),
        (Plan("yolo11", side=100), "multiple of 32"),
        (Plan("ssdlite", classes=("AK", "DF")), "no class DF"),
        (Plan("gabor-cnn", classes=("AK", "SK")), "no melanoma"),
    ],
)
def test_an_impossible_plan_is_refused_before_anything_is_written(plan, cause, lesions, tmp_path):
    with pytest.raises(ValueError, match=cause):
        architectures.pipeline_for(plan).train(plan, lesions, tmp_path / "out", print)
    assert not (tmp_path / "out").exists()
