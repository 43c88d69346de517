import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import SHIPPED, Card
from dermaflow.models.framing import crop, resize
from dermaflow.models.lesions import LesionModel
from dermaflow.training import augment, evaluation, export, loop, networks, pipeline, recipes
from dermaflow.training.batches import Batches
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.examples import Pool
from dermaflow.training.recipes import Recipe
from dermaflow.training.samples import Sample
from dermaflow.training.tasks import Classifying, Finding, Imitating


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    """Class folders of drawn red and brown spots, with their masks."""
    root = tmp_path_factory.mktemp("spots")
    rng = np.random.default_rng(0)
    (root / "masks").mkdir()
    for name, colour in (("vascular", (60, 30, 190)), ("nevus", (40, 60, 100))):
        (root / name).mkdir()
        for number in range(10):
            mask = np.zeros((150, 200), np.uint8)
            cv2.circle(mask, rng.integers(60, 90, 2).tolist(), int(rng.integers(30, 45)), 255, -1)
            picture = np.where(mask[..., None], colour, (160, 175, 220))
            picture = (picture + rng.normal(0, 3, picture.shape)).astype(np.uint8)
            cv2.imwrite(root / name / f"{name}{number}.png", picture)
            cv2.imwrite(root / "masks" / f"{name}{number}.png", mask)
    return root


class Tiny(Classifying):
    """A real task with a network that trains in a second, and may be cut short."""

    steps_left = float("inf")

    def network(self, pretrained):
        body = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Dropout(0.1), nn.ReLU())
        body.num_features, body.forward_features = 8, body.forward
        return networks.Classifier(body, len(self.pool.classes))

    def loss(self, output, targets):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise KeyboardInterrupt
        return super().loss(output, targets)


def tiny(spots):
    recipe = Recipe("", "", (32,), epochs=0, rate=0.02, head_rate=0.02, batch=5)
    return Tiny(recipe, Pool(read_dataset(spots, print)), lambda picture: picture)


def fit(task, checkpoint, seed=0, epochs=4):
    return loop.fit(task, checkpoint, epochs=epochs, seed=seed, device="cpu")[0]


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(spots, tmp_path):
    broken = tiny(spots)
    broken.steps_left = 10
    with pytest.raises(KeyboardInterrupt):
        fit(broken, tmp_path / "resumed.pt")
    broken.steps_left = 12  # One of the four epochs at least was saved.
    resumed = fit(broken, tmp_path / "resumed.pt").head.weight
    assert torch.equal(resumed, fit(tiny(spots), tmp_path / "whole.pt").head.weight)
    assert not torch.equal(resumed, fit(tiny(spots), tmp_path / "other.pt", seed=1).head.weight)


def test_training_learns(spots, tmp_path):
    task = tiny(spots)
    pictures = np.stack([resize(load_picture(s.path), 32, 32) for s in task.pool.samples])
    evidence, _ = fit(task, tmp_path / "a.pt", epochs=20)(torch.from_numpy(pictures))
    answers = [task.pool.classes[index] for index in evidence.mean(1)[:, :-1].argmax(1)]
    assert answers == [sample.label for sample in task.pool.samples]


def test_a_student_learns_its_teachers_answers_and_not_the_labels(spots, tmp_path):
    class Student(Imitating):
        network = Tiny.network

    task = tiny(spots)
    teacher = fit(task, tmp_path / "teacher.pt", epochs=20)
    with torch.no_grad():
        for weights in teacher.head.parameters():
            weights[:2] = weights[:2].flip(0)
    recipe = replace(task.recipe, sides=(40,), student_side=32)
    student = Student(recipe, task.pool, task.render, teachers=[teacher])
    own, teachers = student.batch(task.pool.samples[:4], np.random.default_rng(0))
    assert np.array_equal(own, [resize(view, 32, 32) for view in teachers.numpy()])
    assert teachers.shape[1] == 40
    pictures = np.stack([resize(load_picture(s.path), 32, 32) for s in task.pool.samples])
    both = fit(student, tmp_path / "student.pt", epochs=20), teacher
    learnt, taught = (each(torch.from_numpy(pictures))[0].mean(1)[:, 0] for each in both)
    assert np.corrcoef(learnt, taught)[0, 1] > 0.9
    assert np.corrcoef(learnt, [sample.label == "NV" for sample in task.pool.samples])[0, 1] < -0.5


@pytest.mark.filterwarnings("ignore:.*pin_memory", "ignore:.*multi-threaded")
def test_a_gpu_is_given_the_batches_that_a_cpu_is(spots):
    batches = Batches(tiny(spots), seed=0)
    on_each = (batches.load(range(3, 9), device) for device in ("cpu", "cuda"))
    for (seed, (pictures, _)), (same_seed, (same, _)) in zip(*on_each, strict=True):
        assert seed == same_seed
        assert torch.equal(pictures, same)


def test_float16_halves_a_file_and_keeps_its_answers(tmp_path):
    class Filters(nn.Sequential):
        def forward(self, pictures):
            return super().forward(networks.normalise(pictures))[:, 0]

    network = Filters(nn.Conv2d(3, 64, 9), nn.Conv2d(64, 1, 1)).eval()
    pictures = list(np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8))
    parity = export.export_finder(network, tmp_path / "a.onnx", pictures, "float16")
    assert parity["precision"] == "float16"
    assert parity["probability_moved_by_float16"] < 0.001
    assert (tmp_path / "a.onnx").stat().st_size < 2.5 * 64 * 3 * 81


def test_an_export_that_differs_from_its_network_is_refused(tmp_path):
    class TwoFaced(nn.Module):
        def forward(self, pictures):
            return pictures[..., 0].float() + torch.compiler.is_exporting()

    with pytest.raises(RuntimeError, match="differs"):
        export.export_finder(
            TwoFaced().eval(), tmp_path / "a.onnx", [np.zeros((8, 8, 3), np.uint8)]
        )


def test_training_crops_are_the_ones_that_are_served(spots):
    picture, region = load_picture(spots / "nevus/nevus0.png"), (20, 10, 150, 140)
    served = resize(crop(picture, region), 64, 64).astype(int)
    assert np.abs(augment.warp(picture, region, (64, 64)) - served).max() <= 3


def test_the_finders_masks_move_with_its_pictures(spots):
    pool = Pool([sample for sample in read_dataset(spots, print) if sample.label == "NV"])
    task = Finding(Recipe("", "", (192, 128), epochs=0, rate=0), pool)
    pictures, masks = task.batch(pool.samples * 6, np.random.default_rng(0))
    grey = pictures[:, ::2, ::2].float().mean(3)
    for picture, mask in zip(grey, masks, strict=True):
        if (mask == 1).sum() > 30 and picture.min() > 15:
            assert picture[mask == 1].mean() < 0.7 * picture[mask == 0].mean()
    assert (masks.flatten(1).max(1).values == 0).any(), "some frames are plain skin"


@pytest.fixture(scope="module")
def trained(spots, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    pipeline.train(pipeline.Plan("mobilenet", input="both", epochs=1), spots, out, print)
    return out


def test_a_trained_model_serves_and_knows_its_limits(trained, spots):
    card = Card.read(trained)
    assert (card.classes, card.input) == (("NV", "VASC"), "both")
    assert card.training["pictures"] == {"train": 14, "val": 4}
    assert any("never advises against referral" in limit for limit in card.limits)
    picture = load_picture(spots / "nevus/nevus0.png")
    assert LesionModel(trained).read(picture, picture).refer is None
    assert b"site-packages" not in (trained / "mobilenet.onnx").read_bytes()


def test_teachers_are_trained_and_credited_but_not_served(spots, tmp_path, monkeypatch):
    plan = pipeline.Plan("mobilenet", epochs=1)
    pipeline.train(replace(plan, only="mobilenet"), spots, tmp_path / "untaught", print)
    teacher = replace(recipes.RECIPES["mobilenet"], sides=(96,))
    student = replace(teacher, teachers=("teacher",), student_side=64)
    monkeypatch.setattr(recipes, "RECIPES", {"teacher": teacher, "mobilenet": student})

    card = pipeline.train(plan, spots, tmp_path / "taught", print)
    assert list(card.training["networks"]) == ["teacher", "mobilenet"]
    served = {file.name for file in tmp_path.glob("taught/*.onnx")}
    assert served == {"finder.onnx", "mobilenet.onnx"}
    with pytest.raises(ValueError, match="different teachers"):
        pipeline.train(plan, spots, tmp_path / "untaught", print)


def test_a_missing_backbone_stops_the_run_before_any_training(spots, tmp_path, monkeypatch):
    (tmp_path / "vit_base_patch14_dinov2.lvd142m.safetensors").touch()
    monkeypatch.setenv("DERMAFLOW_BACKBONES", str(tmp_path))
    with pytest.raises(ValueError, match=r"there is no .*efficientnet"):
        pipeline.train(pipeline.Plan("ensemble"), spots, tmp_path / "model", print)


def test_the_shipped_model_is_what_its_recipe_makes():
    card = Card.read(SHIPPED)
    planned = recipes.recipes_of(card.architecture, own_finder=True)
    assert {name: (r.backbone, r.epochs) for name, r in planned.items()} == {
        name: (made["backbone"], made["epochs"]) for name, made in card.training["networks"].items()
    }
    for name, tier in recipes.ARCHITECTURES[card.architecture].items():
        assert card.tiers[name].passes == tier.passes


def test_evaluate_scores_only_what_the_model_never_saw(dermaflow, trained, spots, tmp_path):
    done = dermaflow("evaluate", trained, "--data", spots, "--out", "scores", "--video")
    assert done.returncode == 0, done.stderr
    scores = json.loads((tmp_path / "scores/scores.json").read_text())
    assert (scores["split"], scores["pictures"]) == ("test", 2)
    assert scores["overall"]["dice"][0] > 0.8
    assert "Balanced accuracy" in (tmp_path / "scores/report.md").read_text()
    assert len(list(tmp_path.glob("scores/*.png"))) == 3
    again = dermaflow("evaluate", trained, "--data", spots, "--out", "scores")
    assert again.returncode == 2
    assert "not empty" in again.stderr


def test_evaluate_refuses_training_pictures_passed_off_as_test(trained, spots, tmp_path):
    shutil.copytree(spots, tmp_path / "test")
    with pytest.raises(ValueError, match=r"leaks.*14 of these"):
        evaluation.evaluate(trained, tmp_path, print)


def test_evaluate_knows_an_isic_picture_at_another_size():
    trained_on = Sample(Path("ISIC_0024306.jpg"), "NV", digest="a", group="a")
    download = Sample(Path("isic_0024306_big.png"), "NV", split="test", digest="b", group="b")
    with pytest.raises(ValueError, match="leaks"):
        evaluation._choose([download], None, {trained_on.isic: "train"}, print)


def test_train_overwrites_neither_another_run_nor_a_users_files(trained, spots, tmp_path):
    with pytest.raises(ValueError, match="different input"):
        pipeline.train(pipeline.Plan("mobilenet"), spots, trained, print)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not empty"):
        pipeline.train(pipeline.Plan("mobilenet"), spots, tmp_path, print)


def test_an_unknown_architecture_lists_the_known_ones(dermaflow, spots):
    done = dermaflow("train", "resnet", "--data", spots, "--out", "model")
    assert done.returncode == 2
    assert "mobilenet" in done.stderr
