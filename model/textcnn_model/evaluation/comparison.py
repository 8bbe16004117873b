"""Whether a new model is better than an old one, on rows that neither was trained on."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from textcnn_model.config import Scores
from textcnn_model.data.hashing import text_hashes
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import Z_95, class_scores, overall_scores

# The range allows for the luck of the rows. Two seeds of one recipe also truly differ, by up to about this.
_SEED_NOISE = 0.005


class ClassChange(msgspec.Struct, frozen=True):
    label: str
    rows: int
    old_f1: float
    new_f1: float
    beyond_noise: bool  # For this label alone. Among forty labels, expect one by chance.


class Comparison(msgspec.Struct, frozen=True):
    old: Scores
    difference: float  # In accuracy, new less old.
    difference_interval: tuple[float, float]  # At 95% confidence.
    worse: bool  # Beyond noise.
    worse_classes: list[ClassChange]  # The largest fall first.
    labels_added: list[str]
    labels_removed: list[str]


def compare(new: Outcomes, old: Outcomes) -> Comparison:
    """The two have the same rows, in the same order."""
    copies = np.unique(text_hashes(new.examples), return_inverse=True)[1]
    interval = _paired_interval(new.correct, old.correct, copies)
    return Comparison(
        old=overall_scores(old),
        difference=float(new.correct.mean() - old.correct.mean()),
        difference_interval=interval,
        worse=interval[1] < -_SEED_NOISE,
        worse_classes=_worse_classes(new, old, copies),
        labels_added=_missing_from(old.known_labels, new.known_labels),
        labels_removed=_missing_from(new.known_labels, old.known_labels),
    )


def _paired_interval(new: NDArray[np.bool_], old: NDArray[np.bool_], copies: NDArray[np.intp]) -> tuple[float, float]:
    """Agresti and Min's (2005), which adds half a row of each outcome. Copies of a text stand or fall as one."""
    gains, sizes = np.bincount(copies, new.astype(int) - old), np.bincount(copies)
    rows = len(new) + 2
    centre = float(gains.sum()) / rows
    reach = Z_95 * math.sqrt(np.square(gains - sizes * centre).sum() + 1 + 2 * centre**2) / rows
    return max(centre - reach, -1), min(centre + reach, 1)


def _worse_classes(new: Outcomes, old: Outcomes, copies: NDArray[np.intp]) -> list[ClassChange]:
    now = {each.label: each.f1 for each in class_scores(new)}
    changes = [
        ClassChange(
            label=each.label,
            rows=each.rows,
            old_f1=each.f1,
            new_f1=now[each.label],
            beyond_noise=_paired_interval(_right_about(new, each.label), _right_about(old, each.label), copies)[1] < 0,
        )
        for each in class_scores(old)
        if each.rows and now[each.label] < each.f1
    ]
    return sorted(changes, key=lambda each: each.new_f1 - each.old_f1)


def _right_about(outcomes: Outcomes, label: str) -> NDArray[np.bool_]:
    column = outcomes.labels.index(label)
    return np.asarray(outcomes.actual[:, column] == outcomes.predicted[:, column])


def _missing_from(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    return sorted(set(others).difference(labels))
