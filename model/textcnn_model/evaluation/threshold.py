"""The threshold at which the texts that a model keeps are accurate enough."""

import math
from typing import NamedTuple

import numpy as np

from textcnn_model.errors import DataError
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import wilson_interval

MIN_ROWS = 10  # Any fewer could all be right by luck.
_STEPS = 10**6  # Thresholds are rounded down to these, so that one can be typed, and still keeps its own row.
_Z_90_ONE_SIDED = 1.28
# Held-out rows are all on topic. Off-topic texts mostly fall among the least certain of them, so those are given up.
_MIN_ABSTAINED_SHARE = 0.02


class Cutoff(NamedTuple):
    threshold: float
    rows: int  # Kept.
    accuracy: float  # On those.


def cutoffs(outcomes: Outcomes) -> list[Cutoff]:
    """Every threshold that keeps other rows than the next one does, lowest first."""
    readable = outcomes.kept(None)
    thresholds, step_of = np.unique(np.floor(outcomes.certainty[readable] * _STEPS) / _STEPS, return_inverse=True)
    rows, right = (np.bincount(step_of, each)[::-1].cumsum()[::-1] for each in (None, outcomes.correct[readable]))
    return list(map(Cutoff, thresholds.tolist(), rows.tolist(), (right / rows).tolist()))


def check_enough_rows(rows: int) -> None:
    if rows < MIN_ROWS:
        raise DataError(
            f"--target-accuracy needs {MIN_ROWS} held-out texts that the model can read, and there are {rows}; "
            "add rows, or give a --dev file"
        )


def threshold_for(outcomes: Outcomes, target: float) -> float:
    """The one that keeps the most right answers, while it is 90% sure that new texts will reach the target too.

    With too few rows to be that sure, it is the surest of the thresholds that reach the target on these rows.
    """
    readable = int(outcomes.kept(None).sum())
    check_enough_rows(readable)
    trusted = [each for each in cutoffs(outcomes) if each.rows >= MIN_ROWS]
    max_rows = max(readable - math.ceil(_MIN_ABSTAINED_SHARE * readable), trusted[-1].rows)
    trusted = [each for each in trusted if each.rows <= max_rows]

    def merit(cutoff: Cutoff) -> tuple[float, ...]:
        lowest_likely, _ = wilson_interval(cutoff.accuracy, cutoff.rows, _Z_90_ONE_SIDED)
        right = round(cutoff.rows * cutoff.accuracy)
        return min(cutoff.accuracy, target), min(lowest_likely, target), right, cutoff.threshold

    best = max(trusted, key=merit)
    if best.accuracy < target:
        raise DataError(
            f"no threshold reaches --target-accuracy {target:g}: the best is {best.accuracy:.1%}, keeping "
            f"{best.rows:,} of {readable:,} held-out rows. Nothing was written; lower the target, or improve the data"
        )
    return best.threshold
