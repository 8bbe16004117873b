"""The decision threshold at which one label has the precision, or the recall, that a user asked for."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import Scores, Target
from textcnn_model.errors import DataError, listing
from textcnn_model.evaluation.threshold import MIN_ROWS, cutoffs, most_precise, reaches


def check_targets(targets: Sequence[Target], labels: Sequence[str], multi_label: bool, held_out: Counter[str]) -> None:
    for label, count in Counter(target.label for target in targets).items():
        if label not in labels:
            raise DataError(f"there is a target for {listing([label])}, and the labels are {listing(labels)}")
        if count > 1:
            raise DataError(f"{listing([label])} has one threshold, so give it a target precision or a target recall")
        if held_out[label] < MIN_ROWS:
            raise DataError(
                f"a target for {listing([label])} needs {MIN_ROWS} held-out rows with that label, and there are "
                f"{held_out[label]}; add rows, or give a --dev file"
            )
    if len(targets) == len(labels) and not multi_label:
        raise DataError("one label must have no target, to take the texts that reach no threshold")


def with_threshold(target: Target, probabilities: NDArray[np.float32], actual: NDArray[np.bool_]) -> Target:
    """The other measure is kept as high as it can be, while it is 90% sure that new texts will reach the target too."""
    candidates, rows = cutoffs(probabilities, actual), max(int(actual.sum()), 1)
    if target.measure == "precision":
        best = most_precise((each for each in candidates if each.rows >= MIN_ROWS), target.rate)
    else:
        best = max(candidates, key=lambda each: (reaches(each.right / rows, rows, target.rate), each.threshold))
    # Any threshold down to the next row does the same on these rows. The middle leaves room for new texts.
    below = max((each.threshold for each in candidates if each.threshold < best.threshold), default=0)
    return msgspec.structs.replace(target, threshold=round((best.threshold + below) / 2, 7))


def check_reached(scores: Scores) -> None:
    for each in scores.targets:
        if (reached := getattr(each, each.target.measure)) < each.target.rate:
            raise DataError(
                f"no threshold gives {listing([each.target.label])} a {each.target.measure} of {each.target.rate:g}: "
                f"the best is {reached:.1%} on the held-out rows. Nothing was written; lower the target, or improve "
                "the data"
            )
