"""The threshold at which the texts that a model keeps are accurate enough."""

from typing import NamedTuple

import numpy as np

from textcnn_model.evaluation.outcomes import Outcomes

LEAST_ROWS = 10  # Any fewer could all be right by luck.
_STEPS = 10**6  # Thresholds are rounded down to these, so that one can be typed, and still keeps its own row.


class Cutoff(NamedTuple):
    threshold: float
    rows: int  # Kept.
    accuracy: float  # On those.


def cutoffs(outcomes: Outcomes) -> list[Cutoff]:
    """Every threshold that keeps other rows than the next one does, lowest first."""
    answered = ~outcomes.empty
    thresholds, step_of = np.unique(np.floor(outcomes.certainty[answered] * _STEPS) / _STEPS, return_inverse=True)
    rows, right = (np.bincount(step_of, each)[::-1].cumsum()[::-1] for each in (None, outcomes.correct[answered]))
    return list(map(Cutoff, thresholds.tolist(), rows.tolist(), (right / rows).tolist()))


def cutoff_for(outcomes: Outcomes, target_accuracy: float) -> Cutoff | None:
    """The one that keeps the most right answers at that accuracy or, if none reaches it, the one that comes closest.

    It goes no lower just to keep mistakes that the target has room for.
    """
    trusted = [each for each in cutoffs(outcomes) if each.rows >= LEAST_ROWS]

    def merit(cutoff: Cutoff) -> tuple[float, ...]:
        return min(cutoff.accuracy, target_accuracy), round(cutoff.rows * cutoff.accuracy), cutoff.threshold

    return max(trusted, key=merit, default=None)
