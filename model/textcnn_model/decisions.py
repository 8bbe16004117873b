"""From probabilities to an answer: which labels apply, and how certain that is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# float32 holds about seven digits; the ten more that a Python float would print are noise.
_PARTS = 1e8
_PARTS_ARRAY: NDArray[np.float64] = np.array(_PARTS)  # NumPy would convert a Python float at every call.
# A lower power abstains on more off-topic texts, but also on more right answers.
_POWER, _ROOT = 2 / 3, 3 / 2


def rounded_off(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    """The same as `np.round`, in a quarter of its time for one text."""
    return np.rint(probabilities.astype(np.float64) * _PARTS_ARRAY) / _PARTS_ARRAY


def chosen_labels(probabilities: NDArray[np.float32], label_thresholds: Sequence[float] | None) -> NDArray[np.bool_]:
    """[texts, labels]: the likeliest or, for a multi-label model, each one that reaches its threshold."""
    if label_thresholds is None:
        return np.asarray(probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1]))
    return probabilities >= np.array(label_thresholds)


def likeliest_first(probabilities: NDArray[np.float32]) -> NDArray[np.int64]:
    """Each row's columns, as a stable `argsort` would order them, in a quarter of its time."""
    # Positive floats sort as their bits do. Those fill a key's high half, and the column its low half.
    keys = np.arange(probabilities.shape[1]) - (probabilities.view(np.int32).astype(np.int64) << 32)
    keys.sort(axis=1)
    return keys & 0xFFFFFFFF


def confidence_of(probabilities: NDArray[np.float32], label_thresholds: Sequence[float] | None) -> NDArray[np.float32]:
    """The probability that a text's whole answer is right."""
    if label_thresholds is None:
        return np.asarray(probabilities.max(axis=1))
    chosen = chosen_labels(probabilities, label_thresholds)
    return np.asarray(np.where(chosen, probabilities, 1 - probabilities).prod(axis=1))


def certainty_of(probabilities: NDArray[np.float32], label_thresholds: Sequence[float] | None) -> list[float]:
    """What a threshold is compared with: the confidence, marked down if the doubt is spread over many labels.

    A text that lies between two labels has one rival. One that fits no label has a little of them all, and adding
    the rivals up by a power under 1 makes that count. With a single rival, this is the confidence itself.
    """
    if label_thresholds is not None:
        certainties: list[float] = rounded_off(confidence_of(probabilities, label_thresholds)).tolist()
        return certainties
    # The rest is in plain Python, as each NumPy call adds 3% to the time for one text.
    powers = probabilities**_POWER
    sums, tops = np.add.reduce(powers, 1, np.float64).tolist(), np.maximum.reduce(powers, 1).tolist()
    return [round(_PARTS / (1 + (total / top - 1) ** _ROOT)) / _PARTS for total, top in zip(sums, tops, strict=True)]
