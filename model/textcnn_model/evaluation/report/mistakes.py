"""Which labels a model mixes up, and the rows on which it was surest and wrong."""

from collections import Counter
from itertools import product
from typing import NamedTuple

from textcnn_model.data.example import Example
from textcnn_model.evaluation.outcomes import Answer, Outcomes


class Mistake(NamedTuple):
    example: Example
    answer: Answer
    kept: bool  # Not abstained on.


def confusions(outcomes: Outcomes) -> Counter[tuple[str, str]]:
    """Counts of (actual, predicted). With several labels a row, each one missed pairs with each one wrongly given."""
    counts: Counter[tuple[str, str]] = Counter()
    for actual, predicted in outcomes.label_sets:
        counts.update((label, label) for label in actual & predicted)
        counts.update(product(sorted(actual - predicted), sorted(predicted - actual)))
    return counts


def mistakes(outcomes: Outcomes) -> list[Mistake]:
    """The most confident first."""
    rows = zip(outcomes.examples, outcomes.answers, outcomes.kept(outcomes.threshold).tolist(), strict=True)
    wrong = (Mistake(*row) for row, correct in zip(rows, outcomes.correct, strict=True) if not correct)
    return sorted(wrong, key=lambda each: -each.answer.confidence)
