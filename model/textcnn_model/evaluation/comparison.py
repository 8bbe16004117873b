"""How a new model differs from an old one, on rows that neither was trained on."""

import math
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import Scores
from textcnn_model.data.hashing import text_hashes
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import Z_95, class_scores, contributions, micro_f1, overall_scores

# The interval allows for the luck of the rows. Two seeds of one recipe also truly differ, by up to about this.
_SEED_NOISE = 0.005
# Among many labels, some fall by chance. So a label has collapsed only after a fall that is both large and sure.
_MIN_F1_FALL, _Z_999 = 0.15, 3.29
_MIN_TEXTS_LOST = 4


class ClassChange(msgspec.Struct, frozen=True):
    label: str
    rows: int
    old_f1: float
    new_f1: float
    old_recall: float
    new_recall: float
    beyond_noise: bool  # For this label alone. Among forty labels, expect one by chance.
    collapsed: bool


class Comparison(msgspec.Struct, frozen=True):
    old: Scores
    difference: float  # New less old, in accuracy or, for multi-label models, in micro-F1.
    difference_interval: tuple[float, float]  # At 95% confidence.
    worse: bool  # Beyond noise.
    worse_classes: list[ClassChange]  # The largest fall first.
    labels_added: list[str]
    labels_removed: list[str]


def compare(new: Outcomes, old: Outcomes) -> Comparison:
    """The two have the same rows, in the same order."""
    text_of_row = np.unique(text_hashes(example.text for example in new.examples), return_inverse=True)[1]
    interval = _paired_interval(contributions(new) - contributions(old), text_of_row)
    return Comparison(
        old=overall_scores(old),
        difference=micro_f1(new) - micro_f1(old),
        difference_interval=interval,
        worse=interval[1] < -_SEED_NOISE,
        worse_classes=sorted(_worse_classes(new, old, text_of_row), key=lambda each: each.new_f1 - each.old_f1),
        labels_added=sorted(set(new.config.labels).difference(old.config.labels)),
        labels_removed=sorted(set(old.config.labels).difference(new.config.labels)),
    )


def _paired_interval(gains: NDArray[np.float64], text_of_row: NDArray[np.intp], z: float = Z_95) -> tuple[float, float]:
    """Agresti and Min's (2005), which adds half a row of each outcome. Copies of a text count as one witness.

    A row's gain is 1 if only the new model is right, -1 if only the old one is, and otherwise 0.
    """
    gains_by_text, copies = np.bincount(text_of_row, gains), np.bincount(text_of_row)
    rows = len(gains) + 2
    centre = float(gains.sum()) / rows
    reach = z * math.sqrt(np.square(gains_by_text - copies * centre).sum() + 1 + 2 * centre**2) / rows
    return max(centre - reach, -1), min(centre + reach, 1)


def _worse_classes(new: Outcomes, old: Outcomes, text_of_row: NDArray[np.intp]) -> Iterator[ClassChange]:
    new_scores, new_labels = {each.label: each for each in class_scores(new)}, set(new.config.labels)
    new_mistakes, old_mistakes = _mistakes_by_label(new), _mistakes_by_label(old)
    new_found, old_found = _texts_found(new, text_of_row), _texts_found(old, text_of_row)
    for before in class_scores(old):
        label = before.label
        if not before.rows or (after := new_scores[label]).f1 >= before.f1:
            continue
        gains = np.zeros(len(text_of_row))
        gains[old_mistakes[label]] += 1
        gains[new_mistakes[label]] -= 1
        sure_fall = before.f1 - after.f1 >= _MIN_F1_FALL and _paired_interval(gains, text_of_row, _Z_999)[1] < 0
        # A rare label has too few rows for that test, so it must keep over half of the texts that were found.
        found, still_found = len(old_found[label]), len(new_found[label])
        mostly_lost = 2 * still_found <= found and found - still_found >= _MIN_TEXTS_LOST - (not still_found)
        yield ClassChange(
            label=label,
            rows=before.rows,
            old_f1=before.f1,
            new_f1=after.f1,
            old_recall=before.recall or 0,
            new_recall=after.recall or 0,
            beyond_noise=_paired_interval(gains, text_of_row)[1] < 0,
            collapsed=sure_fall or mostly_lost or label not in new_labels,
        )


def _mistakes_by_label(outcomes: Outcomes) -> dict[str, list[int]]:
    """The rows on which each label was missed, or wrongly given."""
    rows = defaultdict(list)
    for row, (actual, predicted) in enumerate(outcomes.label_sets):
        for label in actual ^ predicted:
            rows[label].append(row)
    return rows


def _texts_found(outcomes: Outcomes, text_of_row: NDArray[np.intp]) -> dict[str, set[int]]:
    texts = defaultdict(set)
    for text, (actual, predicted) in zip(text_of_row.tolist(), outcomes.label_sets, strict=True):
        for label in actual & predicted:
            texts[label].add(text)
    return texts
