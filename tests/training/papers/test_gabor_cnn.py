import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.gabor import GaborModel
from dermaflow.training import evaluation, metrics
from dermaflow.training.gabor import pipeline
from dermaflow.training.gabor.network import PUBLISHED, GaborCnn
from dermaflow.training.gabor.tuning import Knobs, tune
from dermaflow.training.runs import Plan


def test_it_learns_texture_and_outlines_but_never_clears(lesions, tmp_path):
    card = pipeline.train(Plan("gabor-cnn", side=64, epochs=60, trials=1), lesions, tmp_path, print)
    assert card.classes == ("MEL", "OTHER")
    assert len(card.training["networks"]["gabor-cnn"]["trials"]) == 1
    scores = evaluation.evaluate(tmp_path, lesions, print, split="val").scores["overall"]
    assert scores["melanoma_auc"][0] == 1
    assert min(scores[f"melanoma_pixel_{name}"][0] for name in ("sensitivity", "specificity")) > 0.8
    assert GaborModel(tmp_path).read(load_picture(lesions / "sk/sk0.png")).refer is not False


def test_the_published_network_has_the_papers_layers():
    with torch.device("meta"):
        network = GaborCnn(5, 128, PUBLISHED, 0.2, plain=False)
    convolutions = [stage[0] for stage in (*network.texture, *network.higher)]
    shapes = [(layer.out_channels, layer.kernel_size[0]) for layer in convolutions]
    assert shapes == [(32, 3), (64, 5), (512, 5), (512, 7)]
    assert [layer.out_features for layer in network.dense[::3]] == [4096, 512, 2]


def test_tuning_nears_the_best_rate_and_resumes_exactly(tmp_path):
    asked = []

    def loss(knobs):
        asked.append(asdict(knobs))
        return float(np.log10(knobs.rate / 2e-3) ** 2)

    first = Knobs(1e-4, 0.2, 0.1)
    best, whole = tune(loss, first, 6, 0, tmp_path / "whole.json", print)
    assert asked[0] == asdict(first)
    assert 7e-4 < best.rate < 6e-3
    (tmp_path / "cut.json").write_text(json.dumps(whole[:5]))
    assert tune(loss, first, 6, 0, tmp_path / "cut.json", print) == (best, whole)
    assert len(asked) == 7


def test_pixel_rates():
    truth, drawn = np.array([[1, 1, 0, 0, 0]], bool), np.array([[255, 0, 255, 0, 0]], np.uint8)
    assert metrics.pixel_rates(drawn, truth) == pytest.approx((1 / 2, 2 / 3, 3 / 5))
