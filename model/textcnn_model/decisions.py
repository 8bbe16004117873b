"""From probabilities to an answer: which labels apply, and how certain that is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import Config

# float32 holds about seven digits; the ten more that a Python float would print are noise.
_PARTS = 1e8
_PARTS_ARRAY: NDArray[np.float64] = np.array(_PARTS)  # NumPy would convert a Python float at every call.
# A lower power abstains on more off-topic texts, but also on more right answers.
_POWER, _ROOT = 2 / 3, 3 / 2


def rounded_off(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    """The same as `np.round`, in a quarter of its time for one text."""
    return np.rint(probabilities.astype(np.float64) * _PARTS_ARRAY) / _PARTS_ARRAY


def top_columns(probabilities: NDArray[np.float32], config: Config) -> list[int]:
    """Each text's likeliest label, except that a label with a target comes first or last, by its threshold."""
    if config.targets and not config.multi_label:
        probabilities = probabilities.astype(np.float64)
        for target in config.targets:
            column = probabilities[:, config.labels.index(target.label)]
            column += np.where(column >= target.threshold, 2, -2)
    columns: list[int] = probabilities.argmax(axis=1).tolist()
    return columns


def chosen_labels(probabilities: NDArray[np.float32], label_thresholds: Sequence[float]) -> NDArray[np.bool_]:
    """[texts, labels]: which labels of a multi-label model apply."""
    return probabilities >= np.array(label_thresholds)


def ranked_columns(probabilities: NDArray[np.float32], top: list[int]) -> NDArray[np.int64]:
    """Each row's `top` column, and then the others as a stable `argsort` would order them, in a quarter of its time."""
    # Positive floats sort as their bits do. Those fill a key's high half, and the column its low half.
    keys = np.arange(probabilities.shape[1]) - (probabilities.view(np.int32).astype(np.int64) << 32)
    keys[np.arange(len(top)), top] -= 1 << 62
    keys.sort(axis=1)
    return keys & 0xFFFFFFFF


def confidence_of(probabilities: NDArray[np.float32], label_thresholds: Sequence[float]) -> list[float]:
    """The probability that a multi-label model's whole answer is right."""
    chosen = chosen_labels(probabilities, label_thresholds)
    confidences: list[float] = rounded_off(np.where(chosen, probabilities, 1 - probabilities).prod(axis=1)).tolist()
    return confidences


def certainty_of(probabilities: NDArray[np.float32], top: list[int]) -> list[float]:
    """What a threshold is compared with: the label's probability, marked down if the doubt is spread over many labels.

    A text that lies between two labels has one rival. One that fits no label has a little of them all, and adding
    the rivals up by a power under 1 makes that count. With a single rival, this is the probability itself.
    """
    # Mostly in plain Python, as each NumPy call adds 3% to the time for one text.
    powers = probabilities**_POWER
    pairs = zip(np.add.reduce(powers, 1, np.float64).tolist(), map(powers.item, range(len(top)), top), strict=True)
    return [own and round(_PARTS / (1 + (total / own - 1) ** _ROOT)) / _PARTS for total, own in pairs]
