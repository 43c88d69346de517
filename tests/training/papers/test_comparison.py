import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, precision_recall_fscore_support

from dermaflow.training.comparison import running, statistics
from dermaflow.training.comparison.running import Answers
from dermaflow.training.runs import Plan


def said(truth, answers, groups=None):
    groups = list(map(str, groups or range(len(truth))))
    return Answers(model="", groups=groups, truth=list(truth), answers=list(answers), scores={})


def test_the_table_agrees_with_scikit_learn():
    truth, *seeds = (
        np.random.default_rng(0).choice(list("abc"), (3, 40), p=[0.2, 0.3, 0.5]).tolist()
    )
    summary = statistics.summarise({"m": {"rgb": [said(truth, seed) for seed in seeds]}}, "test")
    scores, pooled = summary["models"]["m"]["rgb"], (truth * 2, seeds[0] + seeds[1])
    assert scores["balanced_accuracy"][0] == pytest.approx(
        balanced_accuracy_score(*pooled), abs=1e-4
    )
    got = [
        [scores["classes"][name][key][0] for name in "abc"] for key in ("precision", "recall", "f1")
    ]
    np.testing.assert_allclose(got, precision_recall_fscore_support(*pooled)[:3], atol=1e-4)


def test_with_equal_classes_the_paired_test_is_mcnemars():
    truth = "a" * 20 + "b" * 20
    baseline, variant = "b" * 10 + truth[10:], truth[:37] + "aaa"
    test = statistics.paired([said(truth, variant)], [said(truth, baseline)])
    assert test["difference"][0] == pytest.approx(7 / 40)
    assert test["p"] == pytest.approx(binomtest(10, 13).pvalue, abs=0.01)
    # The ten gains are worth no more than one if they are pictures of one lesion.
    groups = [0] * 10 + list(range(1, 31))
    assert (
        statistics.paired([said(truth, variant, groups)], [said(truth, baseline, groups)])["p"]
        > 0.9
    )
    assert statistics.paired([said(truth, variant)], [said(truth, variant)])["p"] == 1


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_compare_runs_the_ablations_and_resumes(dermaflow, lesions, tmp_path):
    command = "compare", "--data", lesions, "--out", "out", "--models", "Gabor-CNN", "--seeds", 1
    done = dermaflow(*command, "--epochs", 1, "--side", 64)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "out"
    scores = json.loads((out / "scores.json").read_text())
    assert [test["variant"] for test in scores["tests"]] == ["no-gabor", "plain-cnn"]
    assert "| gabor-cnn | no-gabor | MEL |" in (out / "report.md").read_text()
    assert "have not clearly learned" in done.stdout
    assert (out / "comparison.png").stat().st_size > 10_000

    def again(epochs):
        todo = running.runs_of(Plan("", epochs=epochs, side=64, trials=0), ["gabor-cnn"], [], 1)
        return statistics.summarise(running.run_all(todo, lesions, out, "test", print), "test")

    (out / "runs/gabor-cnn-no-gabor-0/answers-test.json").unlink()
    written = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*.onnx")}
    assert json.loads(json.dumps(again(epochs=1))) == scores
    assert written == {path: path.stat().st_mtime_ns for path in written}
    with pytest.raises(ValueError, match="different epochs"):
        again(epochs=2)
