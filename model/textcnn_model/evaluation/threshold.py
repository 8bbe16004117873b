"""The threshold at which the texts that a model keeps are accurate enough."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_model.errors import DataError
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import Z_90_ONE_SIDED, wilson_interval

MIN_ROWS = 10  # Any fewer could all be right by luck.
_STEPS = 10**6  # Thresholds are rounded down to these, so that one can be typed, and still keeps its own row.
# Held-out rows are all on topic. Off-topic texts mostly fall among the least certain of them, so those are given up.
_MIN_ABSTAINED_SHARE = 0.02


class Cutoff(NamedTuple):
    threshold: float
    rows: int  # Kept.
    accuracy: float  # On those.

    @property
    def right(self) -> int:
        return round(self.rows * self.accuracy)


def cutoffs(scores: NDArray[np.floating], right: NDArray[np.bool_]) -> list[Cutoff]:
    """Every threshold that keeps other rows than the next one does, lowest first."""
    thresholds, step_of = np.unique(np.floor(scores.astype(np.float64) * _STEPS) / _STEPS, return_inverse=True)
    rows, hits = (np.bincount(step_of, each)[::-1].cumsum()[::-1] for each in (None, right))
    return list(map(Cutoff, thresholds.tolist(), rows.tolist(), (hits / rows).tolist()))


def reaches(rate: float, rows: int, target: float) -> tuple[float, float]:
    """Orders candidates: by whether they reach the target, and then by how sure that is, up to 90%."""
    return min(rate, target), min(wilson_interval(rate, rows, Z_90_ONE_SIDED)[0], target)


def most_precise(candidates: Iterable[Cutoff], target: float) -> Cutoff:
    """Of those that are equally sure to reach the target, the one that keeps the most right answers."""
    return max(candidates, key=lambda each: (reaches(each.accuracy, each.rows, target), each.right, each.threshold))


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
    kept = outcomes.kept(None)
    check_enough_rows(readable := int(kept.sum()))
    trusted = [each for each in cutoffs(outcomes.certainty[kept], outcomes.correct[kept]) if each.rows >= MIN_ROWS]
    max_rows = max(readable - math.ceil(_MIN_ABSTAINED_SHARE * readable), trusted[-1].rows)
    best = most_precise((each for each in trusted if each.rows <= max_rows), target)
    if best.accuracy < target:
        raise DataError(
            f"no threshold reaches --target-accuracy {target:g}: the best is {best.accuracy:.1%}, keeping "
            f"{best.rows:,} of {readable:,} held-out rows. Nothing was written; lower the target, or improve the data"
        )
    return best.threshold
