"""The papers' graphs, and the weights that ship for them."""

import csv
import json

import numpy as np
import pytest

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import Enhancer
from dermaflow.models.card import SHIPPED, model_folder
from dermaflow.models.serving import open_model
from dermaflow.nodes.dermoscopy.melanoma import Melanoma
from dermaflow.protocols import Frame, Origin, Quality
from dermaflow.runtime import Harness, SettingError
from dermaflow.training import metrics

ORIGIN = Origin(source="test", seq=0, time_ns=0)


def val(data, label, count):
    with (data / "dermoscopy/labels.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if r["split"] == "val" and r["box_source"]]
    rows = [row for row in rows if row["label"] == label][-count:]
    return [(data / f"dermoscopy/images/{row['image']}.jpg", row) for row in rows]


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_the_shipped_ssdlite_finds_and_names_lesions_and_clears_none(data):
    model, enhancer = open_model(model_folder("shipped:ssdlite-save")), Enhancer.default()
    model.card.check_rendering(enhancer.rendering)
    named, found = [], []
    for path, row in (*val(data, "BCC", 20), *val(data, "SK", 20)):
        pixels = load_picture(path)
        reading = model.read(pixels, enhancer.enhance(pixels))
        assert reading.refer is not False
        for lesion in reading.lesions[:1]:
            truth = [float(row[f"box_{edge}"]) for edge in ("x0", "y0", "x1", "y1")]
            outline = lesion.sighting.outline
            named.append(max(lesion.probabilities, key=lesion.probabilities.get) == row["label"])
            found.append(bool(outline) and metrics.overlap(outline.box, truth) > 0.5)
    assert min(sum(named), sum(found)) >= 26


def test_the_shipped_weights_fit_in_30_mb():
    folders = [model_folder(f"shipped:{name}") for name in ("ssdlite-save", "gabor-cnn")]
    assert sum(file.stat().st_size for folder in folders for file in folder.iterdir()) < 30e6


def test_the_melanoma_profile_adds_a_line_and_a_gabor_picture(dermaflow, data, tmp_path):
    [(picture, _)] = val(data, "MEL", 1)
    done = dermaflow("analyze", picture, "--out", "out", "--profile", "melanoma")
    assert done.returncode == 0, done.stderr
    assert sorted(len(line["probabilities"]) for line in lines(tmp_path / "out")) == [2, 8]
    [drawn] = (tmp_path / "out/gabor").iterdir()
    assert load_picture(drawn).shape[1] > 1600, "two panels"


@pytest.mark.parametrize(
    ("graph", "model"), [("paper-ssdlite", "ssdlite"), ("paper-gabor", "gabor")]
)
def test_a_papers_graph_runs(graph, model, dermaflow, data, tmp_path):
    [(picture, _)] = val(data, "BCC", 1)
    done = dermaflow("analyze", picture, "--out", "out", "--graph", graph, "--pictures")
    assert done.returncode == 0, done.stderr
    [line] = lines(tmp_path / "out")
    assert line["model"].startswith(model)
    assert line["box"]


@pytest.mark.parametrize("graph", ["paper-save", "paper-ultrasound"])
def test_a_graph_without_weights_says_how_to_make_them(graph, dermaflow, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    done = dermaflow("check", graph)
    assert done.returncode == 2
    assert "Make them with: dermaflow train" in done.stderr


def test_the_melanoma_node_scores_only_fit_frames_and_may_keep_its_picture_back():
    pixels = np.full((90, 120, 3), 180, np.uint8)
    with Harness(Melanoma, show_gabor=False) as harness:
        for problem in ("Blurred.", None):
            quality = Quality(problem=problem, sharpness=0, glare=0)
            harness.feed("frames", Frame(origin=ORIGIN, pixels=pixels, quality=quality))
    unfit, fit = harness.sent["findings"]
    assert (unfit.status, unfit.probabilities) == ("rejected", None)
    assert (list(fit.probabilities), fit.gabor) == (["MEL", "OTHER"], None)
    assert fit.malignancy is None, "OTHER takes in BCC and SCC"


def test_the_melanoma_node_refuses_another_kind_of_model():
    with pytest.raises(SettingError, match="not a Gabor-CNN"):
        Melanoma.check(Melanoma.Config(model=SHIPPED), {})
