"""What each threshold would cost in rows, and gain in accuracy."""

import math
from collections.abc import Sequence

from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.threshold import Cutoff, cutoffs

MIN_ROWS_SHOWN = 30  # Even if all of these are right, the true accuracy may be under 90%.
_ACCURACY_GOALS = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995)


def measurable_cutoffs(outcomes: Outcomes) -> list[Cutoff]:
    """Those that keep enough rows for their accuracy to mean something, lowest first."""
    if not (readable := outcomes.kept(None)).any():
        return []
    every = cutoffs(outcomes.certainty[readable], outcomes.correct[readable])
    return [
        each._replace(threshold=_shortest_number(below, each.threshold))
        for below, each in zip([-1, *(each.threshold for each in every)], every, strict=False)
        if each.rows >= MIN_ROWS_SHOWN
    ]


def best_cutoffs(lowest_first: Sequence[Cutoff]) -> list[Cutoff]:
    """For each round accuracy, and for the highest, the one that keeps the most rows. So no other beats it on both."""
    goals = (*_ACCURACY_GOALS, max((each.accuracy for each in lowest_first), default=0))
    firsts = (next((each for each in lowest_first if each.accuracy >= goal), None) for goal in goals)
    return sorted({each for each in firsts if each})


def _shortest_number(above: float, at_most: float) -> float:
    """All thresholds in this range keep the same rows, and a short one is easier to read and to type."""
    rounded_down = (math.floor(at_most * 10**digits) / 10**digits for digits in range(6))
    return next((each for each in rounded_down if each > above), at_most)
