"""Our YOLOs against ultralytics itself. Random weights will do, once their layers are scaled."""

import json
import os
import shutil
import warnings

import numpy as np
import pytest
import torch

from dermaflow.models.boxes import BoxModel, strongest
from dermaflow.models.card import Card
from dermaflow.training.detectors import importing, yolo
from dermaflow.training.detectors.recipes import DETECTORS
from dermaflow.training.runs import Plan

SIDE = 96


def checkpoint(path, architecture, names):
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model = DetectionModel(f"{architecture}.yaml", nc=len(names), verbose=False)
    model.names = dict(enumerate(names))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.data /= 2
    head = model.model[-1]
    for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
        branch[-1].bias.data[:] = -0.7
    # Small boxes: the library's first ones would all be clipped to the whole picture.
    for branch in (*head.cv2, *getattr(head, "one2one_cv2", ())):
        branch[-1].bias.data.view(4, -1)[:, 1] += 7
    with torch.no_grad():
        model(torch.nn.functional.interpolate(torch.rand(8, 3, 3, 3), (SIDE, SIDE)))
    torch.save({"model": model.eval(), "train_args": {"imgsz": SIDE}}, path)
    return path


def library(path):
    from ultralytics import YOLO

    return YOLO(path, task="detect")


def exported(path, **options):
    with warnings.catch_warnings(action="ignore"):
        library(path).export(format="onnx", imgsz=SIDE, simplify=False, **options)
    return path.with_suffix(".onnx")


def imported(path, out, **options):
    importing.import_model(path, Plan("yolo", **options), None, out, print)
    return BoxModel(out)


def assert_same_boxes(model, path, views):
    theirs = library(path)
    for picture in views:
        (wanted,) = theirs.predict(picture[..., ::-1], imgsz=SIDE, verbose=False)
        boxes, scores = model.candidates(picture)
        rows = wanted.boxes.data.numpy()
        assert rows[0, 4] < 0.999, "saturated scores would tie"
        kept = strongest(boxes, scores.max(1), 0.25, 0.7)
        for index in kept:
            ours = [*boxes[index] / 1000, scores[index].max(), scores[index].argmax()]
            assert np.abs(rows / [1000, 1000, 1000, 1000, 1, 1] - ours).max(1).min() < 1e-3
        assert model.look(picture)[0].outline.box == pytest.approx(rows[0, :4], abs=1.5)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    names = "actinic keratosis", "Basal_Cell_Carcinoma", "bkl"
    return checkpoint(tmp_path_factory.mktemp("yolo") / "best.pt", "yolov8n", names)


def test_a_checkpoint_gives_the_boxes_of_ultralytics(weights, views, tmp_path):
    model = imported(weights, tmp_path / "model")
    assert model.card.classes == ("AK", "BCC", "SK")
    assert_same_boxes(model, weights, views)


@pytest.mark.parametrize(
    ("architecture", "options"), [("yolo11n", {"dynamic": True}), ("yolov10n", {"nms": False})]
)
def test_an_export_gives_the_boxes_of_ultralytics(architecture, options, views, tmp_path):
    path = exported(checkpoint(tmp_path / "best.pt", architecture, ["AK", "BCC"]), **options)
    assert_same_boxes(imported(path, tmp_path / "model"), path, views)


def test_an_imported_model_runs_in_the_default_graph(dermaflow, lesions, tmp_path):
    path = exported(checkpoint(tmp_path / "best.pt", "yolov8n", ["melanoma"]))
    done = dermaflow("import-model", path, "--out", "mine")
    assert "never advises against referral" in done.stdout, done.stderr
    assert Card.read(tmp_path / "mine").classes == ("MEL", "OTHER")
    picture, settings = (
        lesions / "bcc/bcc0.png",
        ["detector.model=mine", "save.inputs.frames=camera.frames"],
    )
    done = dermaflow("analyze", picture, "--out", "out", *(f"--set={each}" for each in settings))
    line = json.loads((tmp_path / "out/results.jsonl").read_text())
    assert line["model"].startswith("yolo-"), done.stderr
    assert 0.05 < line["probabilities"]["MEL"] < 0.95
    assert line["refer"] is not False


def test_a_checkpoint_that_would_run_code_is_read_only_on_trust(weights, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model, _ = yolo.read_checkpoint(weights, trust=False)
    torch.save({"model": model, "note": Marker()}, tmp_path / "odd.pt")
    with pytest.raises(ValueError, match="--trust"):
        imported(tmp_path / "odd.pt", tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["odd.pt"]
    yolo.read_checkpoint(tmp_path / "odd.pt", trust=True)
    assert (tmp_path / "ran").exists()


def test_a_checkpoint_may_restore_layers_but_not_build_them(weights, tmp_path):
    class Builder:
        def __reduce__(self):
            return torch.nn.Linear, (1, 1)

    model, _ = yolo.read_checkpoint(weights, trust=False)
    torch.save({"model": model, "note": Builder()}, tmp_path / "odd.pt")
    with pytest.raises(ValueError, match="--trust"):
        yolo.read_checkpoint(tmp_path / "odd.pt", trust=False)


def test_a_name_that_ultralytics_would_rewrite_is_read_as_it_is(weights, tmp_path):
    shutil.copy(weights, tmp_path / "ann's yolov5n.pth")
    assert len(yolo.read_checkpoint(tmp_path / "ann's yolov5n.pth", trust=False)[0].names) == 3


def test_an_import_is_calibrated_only_on_a_val_split_that_was_given(weights, lesions, tmp_path):
    path, data = exported(weights), shutil.copytree(lesions, tmp_path / "data")
    with pytest.raises(ValueError, match="no val split"):
        importing.import_model(path, Plan("yolo"), data, tmp_path / "model", print)
    for picture in list(data.glob("[abs]*/*[01].png")):
        picture.parent.joinpath("val").mkdir(exist_ok=True)
        picture.rename(picture.parent / "val" / picture.name)
    card = importing.import_model(path, Plan("yolo"), data, tmp_path / "model", print)
    assert card.training["pictures"] == {"train": 24, "val": 6}
    assert Card.read(tmp_path / "model") == card


def test_training_takes_a_checkpoints_weights_and_not_its_description(weights):
    start, _ = yolo.read_checkpoint(weights, trust=False)
    start.yaml = {"activation": "1 / 0", "backbone": [[-1, 1, "print", []]], "head": []}
    ours = yolo.yolo(DETECTORS["yolov8"], 5, start).body
    assert torch.equal(ours.model[0].conv.weight, start.model[0].conv.weight)
    assert ours.model[-1].nc == 5


def test_other_files_are_refused_by_cause(tmp_path):
    from dermaflow.imaging.quality.gate import NETWORK

    shutil.copy(NETWORK, tmp_path / "other.onnx")
    for name in ("text.pt", "text.onnx", "text.txt"):
        (tmp_path / name).write_text("not a model")
    causes = {
        "other.onnx": "lacks the class names",
        "text.onnx": "no ONNX network",
        "text.pt": "cannot be read as an ultralytics model",
        "text.txt": "neither",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            imported(tmp_path / name, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_ultralytics_is_offline():
    from ultralytics import utils

    assert not (utils.ONLINE or utils.AUTOINSTALL)
