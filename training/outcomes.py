"""A model's answers beside the truth, picture by picture, and the scores that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dermaflow.models.card import BENIGN, MALIGNANT, OTHER, Card, TierName
from dermaflow.models.framing import Region
from dermaflow.models.reading import Reading, conclude
from dermaflow.training import metrics
from dermaflow.training.metrics import Values, mean
from dermaflow.training.survey import Seen

OVERLAPS = np.linspace(0.5, 0.95, 10)
TRIO = ("AK", "BCC", "SK")
NO_ANSWER = "none"
PIXEL_RATES = ("sensitivity", "specificity", "accuracy")


@dataclass(frozen=True)
class Boxes:
    """The boxes found in one picture that has true ones: judged for any class, then for each."""

    scores: Values
    """(1 + classes) x boxes."""
    hits: Values
    """(1 + classes) x boxes x `OVERLAPS`."""
    wanted: list[int]


class Outcomes:
    """Every picture counts: one in which no lesion was found is a miss, with no malignancy."""

    def __init__(self, card: Card, tier: TierName, seen: Sequence[Seen]) -> None:
        self.classes = card.classes
        self._outlines = card.kind != "detector"
        self.samples = [one.sample for one in seen]
        self.readings = readings = [conclude(one.sightings, card, tier) for one in seen]
        self.truth = np.array([sample.label for sample in self.samples])
        self.groups = np.array([sample.group for sample in self.samples])
        self.status = np.array([reading.status for reading in readings])
        self.referred = np.array([reading.refer is True for reading in readings])
        self.cleared = np.array([reading.refer is False for reading in readings])
        self.probabilities = np.array([self._probabilities(reading) for reading in readings])
        self.malignancy = self.probability(*MALIGNANT)
        likeliest = np.array(card.classes)[self.probabilities.argmax(1)]
        self.answers = np.where(self.status == "no_lesion", NO_ANSWER, likeliest)
        negatives = [OTHER] if card.kind == "gabor-cnn" else BENIGN
        self.malignant, self.benign = np.isin(self.truth, MALIGNANT), np.isin(self.truth, negatives)
        self.known = np.isin(self.truth, card.classes)
        self.typed = (self.malignant | self.benign | self.known) & (self.truth != "MALIGNANT")
        """Where the label says whether it is a melanoma."""
        located = [self._locate(one, reading) for one, reading in zip(seen, readings, strict=True)]
        self.dice, *self._pixel_rates = np.array([rates for rates, _ in located]).T
        self.boxes = [boxes for _, boxes in located]

    def probability(self, *names: str) -> Values:
        total: Values = self.probabilities[:, np.isin(self.classes, names)].sum(1)
        return total

    def diagnosis_scores(self, rows: Values) -> dict[str, float]:
        known = rows[self.known[rows]]
        scored = known[self.answers[known] != NO_ANSWER]
        graded = rows[(self.malignant | self.benign)[rows]]
        cancers, melanomas = rows[self.malignant[rows]], rows[self.truth[rows] == "MEL"]
        correct = self.answers == self.truth
        malignancy = self.malignant[graded], self.malignancy[graded]
        typed = rows[self.typed[rows]]
        melanoma = self.truth[typed] == "MEL", self.probability("MEL")[typed]
        return {
            "balanced_accuracy": metrics.balanced_accuracy(self.truth[known], self.answers[known]),
            "accuracy": mean(correct[known]),
            "malignancy_auc": metrics.auc(*malignancy),
            "specificity_at_95_sensitivity": metrics.specificity_at(0.95, *malignancy),
            "melanoma_auc": metrics.auc(*melanoma) if "MEL" in self.classes else np.nan,
            "ak_bcc_sk_accuracy": self._trio_accuracy(rows),
            "calibration_error": metrics.calibration_error(
                self.probabilities[scored].max(1), correct[scored]
            ),
            "sensitivity": mean(self.referred[cancers]),
            "melanoma_sensitivity": mean(self.referred[melanomas]),
            "specificity": mean(~self.referred[rows[self.benign[rows]]]),
            "cancers_cleared": mean(self.cleared[cancers]),
            "uncertain": mean(self.status[rows] == "uncertain"),
            "no_lesion": mean(self.status[rows] == "no_lesion"),
            "dice": _known_mean(self.dice[rows]),
        } | {
            f"melanoma_pixel_{name}": _known_mean(rates[melanomas])
            for name, rates in zip(PIXEL_RATES, self._pixel_rates, strict=True)
        }

    def intervals(self, rows: Values) -> dict[str, tuple[float, float, float]]:
        return metrics.bootstrap(lambda some: self.diagnosis_scores(rows[some]), self.groups[rows])

    def class_scores(self, name: str, rows: Values) -> dict[str, float]:
        return metrics.class_scores(name, self.truth[rows], self.answers[rows])

    def box_scores(self, rows: Values) -> dict[str, float]:
        """Average precision for finding a lesion, and its mean over classes for naming it too."""
        pictures = [boxes for row in rows if (boxes := self.boxes[row])]
        if not pictures:
            return dict.fromkeys(["box_ap50", "box_map50", "box_ap50_95", "box_map50_95"], np.nan)
        ranks = np.concatenate([boxes.scores for boxes in pictures], axis=1)
        hits = np.concatenate([boxes.hits for boxes in pictures], axis=1)
        wanted = np.sum([boxes.wanted for boxes in pictures], axis=0)
        scores = {}
        for suffix, columns in (("50", hits[..., :1]), ("50_95", hits)):
            any_class, *per_class = map(metrics.average_precision, ranks, columns, wanted)
            scores[f"box_ap{suffix}"] = any_class
            scores[f"box_map{suffix}"] = _known_mean(np.array(per_class))
        return scores

    def _trio_accuracy(self, rows: Values) -> float:
        """Among pictures of AK, BCC and SK, with the answer held to those three."""
        if not set(TRIO) <= set(self.classes):
            return np.nan
        rows = rows[np.isin(self.truth[rows], TRIO)]
        shares = self.probabilities[rows][:, [self.classes.index(name) for name in TRIO]]
        return mean((np.array(TRIO)[shares.argmax(1)] == self.truth[rows]) & shares.any(1))

    def _probabilities(self, reading: Reading) -> list[float]:
        shares = reading.lesions[0].probabilities if reading.lesions else {}
        return [shares.get(name, 0.0) for name in self.classes]

    def _locate(self, seen: Seen, reading: Reading) -> tuple[list[float], Boxes | None]:
        """Dice and `PIXEL_RATES` of all the outlines together, and how the boxes fared."""
        found = [(o, lesion) for lesion in reading.lesions if (o := lesion.sighting.outline)]
        found.sort(key=lambda pair: -pair[0].confidence)
        width, height = seen.width, seen.height
        rates, mask = [np.nan] * 4, seen.sample.mask(width, height)
        if mask is not None and self._outlines:
            drawn = np.zeros_like(mask)
            cv2.fillPoly(drawn, [np.array(outline.points) for outline, _ in found], (1,))
            rates = [metrics.dice(drawn, mask > 127), *metrics.pixel_rates(drawn, mask > 127)]
        if not (marks := seen.sample.marks(mask)):
            return rates, None
        truths: list[list[Region]] = [
            [
                (x0 * width, y0 * height, x1 * width, y1 * height)
                for label, (x0, y0, x1, y1), _ in marks
                if name in (None, label)
            ]
            for name in (None, *self.classes)
        ]
        boxes = [outline.box for outline, _ in found]
        scores = [
            np.multiply(outline.confidence, [1, *lesion.probabilities.values()])
            for outline, lesion in found
        ]
        hits = [[metrics.match(boxes, truth, least) for least in OVERLAPS] for truth in truths]
        return rates, Boxes(
            np.reshape(scores, (-1, len(truths))).T,
            np.array(hits, bool).swapaxes(1, 2),
            [len(truth) for truth in truths],
        )


def _known_mean(values: Values) -> float:
    return mean(values[~np.isnan(values)])
