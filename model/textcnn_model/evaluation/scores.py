"""The figures that sum outcomes up."""

import math
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import CONFIDENCE_EDGES, Scores, Target, TargetScores
from textcnn_model.evaluation.outcomes import RANKS, Outcomes

Z_95, Z_90_ONE_SIDED = 1.96, 1.28


class ClassScores(msgspec.Struct, frozen=True):
    label: str
    rows: int
    precision: float | None  # None if the label was never given.
    recall: float | None  # None if no row has the label.
    f1: float

    @property
    def complete(self) -> bool:
        return self.precision is not None and self.recall is not None


class ConfidenceBin(NamedTuple):
    rows: int
    confidence: float
    accuracy: float


def overall_scores(outcomes: Outcomes) -> Scores:
    rows, accuracy = len(outcomes.examples), float(outcomes.correct.mean())
    gaps = [each.rows * abs(each.confidence - each.accuracy) for each in confidence_bins(outcomes)]
    f1 = [each.f1 for each in class_scores(outcomes)]
    kept, multi_label = outcomes.kept(outcomes.threshold), outcomes.config.multi_label
    kept_accuracy = _rate(outcomes.correct[kept])
    return Scores(
        rows=rows,
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, rows),
        macro_f1=sum(f1) / max(len(f1), 1),
        calibration_error=sum(gaps) / rows,
        threshold=outcomes.threshold,
        coverage=_rate(kept),
        kept_accuracy=kept_accuracy,
        kept_accuracy_interval=None if kept_accuracy is None else wilson_interval(kept_accuracy, int(kept.sum())),
        unseen_rows=int(outcomes.unseen.sum()),
        unseen_accepted=_rate(kept[outcomes.unseen]),
        micro_f1=micro_f1(outcomes) if multi_label else None,
        precision_at={k: _precision_at(k, outcomes) for k in RANKS if multi_label and k < len(outcomes.config.labels)},
        targets=tuple(_target_scores(target, outcomes) for target in outcomes.config.targets),
    )


def micro_f1(outcomes: Outcomes) -> float:
    """With one label a row, this is the accuracy."""
    return float(2 * outcomes.hits.sum() / max(outcomes.sizes.sum(), 1))


def contributions(outcomes: Outcomes) -> NDArray[np.float64]:
    """Numbers whose mean is micro-F1, and varies as that does (the delta method). With one label a row, 1 or 0."""
    score = micro_f1(outcomes)
    return score + (2 * outcomes.hits - score * outcomes.sizes) / (float(outcomes.sizes.mean()) or 1)


def headline_interval(outcomes: Outcomes) -> tuple[float, float]:
    """For micro-F1, or accuracy. It is Wilson's, on as many right-or-wrong rows as would vary as much as these do."""
    score, variance = micro_f1(outcomes), float(contributions(outcomes).var())
    worth_of_a_row = score * (1 - score) / variance if variance > 1e-12 else 1
    return wilson_interval(score, len(outcomes.examples) * worth_of_a_row)


def _precision_at(k: int, outcomes: Outcomes) -> float:
    rows = zip(outcomes.label_sets, outcomes.answers, strict=True)
    return sum(len(actual.intersection(said.likeliest[:k])) for (actual, _), said in rows) / k / len(outcomes.answers)


def _target_scores(target: Target, outcomes: Outcomes) -> TargetScores:
    actual, given = np.array([[target.label in each for each in pair] for pair in outcomes.label_sets]).T
    counted = actual[given] if target.measure == "precision" else given[actual]
    interval = wilson_interval(float(counted.mean()), len(counted)) if len(counted) else (0, 1)
    return TargetScores(target, _rate(actual[given]) or 0, _rate(given[actual]) or 0, interval)


def class_scores(outcomes: Outcomes) -> list[ClassScores]:
    """Each label that occurs or was predicted."""
    actual = Counter(label for example in outcomes.examples for label in example.labels)
    predicted = Counter(label for answer in outcomes.answers for label in answer.labels)
    hits = Counter(label for truth, said in outcomes.label_sets for label in truth & said)
    labels = dict.fromkeys([*outcomes.config.labels, *sorted(actual)])
    return [
        ClassScores(
            label, rows, right / said if said else None, right / rows if rows else None, 2 * right / (rows + said)
        )
        for label, right, rows, said in ((each, hits[each], actual[each], predicted[each]) for each in labels)
        if rows + said
    ]


def confidence_bins(outcomes: Outcomes) -> list[ConfidenceBin]:
    """Ten bins of equal width, less the empty ones."""
    bins, correct = np.digitize(outcomes.confidence, CONFIDENCE_EDGES), outcomes.correct
    return [
        ConfidenceBin(int(rows.sum()), float(outcomes.confidence[rows].mean()), float(correct[rows].mean()))
        for rows in (bins == each for each in np.unique(bins))
    ]


def _rate(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def wilson_interval(rate: float, rows: float, z: float = Z_95) -> tuple[float, float]:
    """Unlike the normal approximation, it does not shrink to nothing when all 12 of 12 rows are right."""
    prior = z**2 / rows
    centre = (rate + prior / 2) / (1 + prior)
    reach = math.sqrt(prior * rate * (1 - rate) + prior**2 / 4) / (1 + prior)
    return max(0.0, centre - reach), min(1.0, centre + reach)
