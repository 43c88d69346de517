import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as reference

from dermaflow.training import calibration, metrics


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < 0.4
    scores = (truth + rng.normal(size=300)).round(1)  # With ties.
    false_alarms, hits, _ = reference.roc_curve(truth, scores, drop_intermediate=False)
    labels, answers = rng.integers(4, size=(2, 300))
    assert metrics.auc(truth, scores) == pytest.approx(reference.roc_auc_score(truth, scores))
    assert metrics.specificity_at(0.95, truth, scores) == 1 - false_alarms[hits >= 0.95].min()
    assert metrics.dice(truth, scores > 0) == pytest.approx(reference.f1_score(truth, scores > 0))
    assert metrics.balanced_accuracy(labels, answers) == pytest.approx(
        reference.balanced_accuracy_score(labels, answers)
    )


def test_calibration_error_weighs_each_bin_by_its_pictures():
    confidence, correct = np.array([0.55, 0.55, 0.55, 1.0]), np.array([True, False, False, False])
    wanted = 0.75 * (0.55 - 1 / 3) + 0.25 * 1
    assert metrics.calibration_error(confidence, correct) == pytest.approx(wanted)


def test_average_precision_of_a_worked_example():
    truth = [(0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)]
    found = [(0, 0, 10, 9), (1, 0, 10, 10), (20, 0, 30, 6)]
    hits = metrics.match(found, truth, 0.5)
    assert hits == [True, False, True]
    # Precision is 1 up to a recall of 1/3 (34 points), then 2/3 up to 2/3 (33 points).
    got = metrics.average_precision(np.array([3, 2, 1]), np.array(hits)[:, None], 3)
    assert got == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert metrics.average_precision(np.zeros(0), np.zeros((0, 1), bool), 3) == 0


def test_more_pictures_of_the_same_lesions_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=100)

    def interval(copies):
        copied, groups = values.repeat(copies), np.arange(100).repeat(copies)
        return metrics.bootstrap(lambda rows: {"mean": copied[rows].mean()}, groups)["mean"]

    _, low, high = interval(1)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.15)
    assert interval(5) == pytest.approx(interval(1))


def test_a_perfect_score_from_four_lesions_gets_the_exact_interval():
    groups = np.arange(30).repeat(2)
    cancer = groups >= 26

    def scores(rows):
        return {
            "sensitivity": metrics.mean(cancer[rows][cancer[rows]]),
            "false_alarms": metrics.mean(cancer[rows][~cancer[rows]]),
            "auc": metrics.auc(cancer[rows], groups[rows]),
        }

    found = metrics.bootstrap(scores, groups)
    assert found["sensitivity"][1:] == pytest.approx(binomtest(4, 4).proportion_ci(), abs=1e-4)
    assert found["false_alarms"][1:] == pytest.approx(binomtest(0, 26).proportion_ci(), abs=1e-4)
    assert found["auc"] == found["sensitivity"]


def test_scaling_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 4))
    truth = np.array([rng.choice(4, p=shares) for shares in softmax(logits, axis=1)])
    temperature, offsets = calibration.fit_scaling(3 * logits + [3, 0, 0, 0], truth)
    assert temperature == pytest.approx(3, rel=0.05)
    assert offsets[0] - offsets[1:].mean() == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("count", [5, 19, 60, 219])
def test_the_threshold_keeps_its_sensitivity_on_new_lesions(count):
    rng = np.random.default_rng(0)
    missed = np.array([calibration.threshold_for(rng.random(count)) for _ in range(3000)])
    assert missed.mean() <= 0.052
    assert missed.any() == (count >= 19)
    if count >= 45:
        assert 0.9 <= np.mean(missed <= 0.05) < 0.97
