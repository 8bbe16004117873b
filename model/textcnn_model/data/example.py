"""A text with its labels."""

from collections.abc import Iterable
from typing import NamedTuple

from textcnn_model.data.table import Place, describe


class Example(NamedTuple):
    text: str
    labels: tuple[str, ...]
    place: Place
    probabilities: dict[str, float] | None = None  # If the row gives them. `labels` are then the likeliest.


def where(examples: Iterable[Example]) -> str:
    return describe([example.place for example in examples])


def is_multi_label(examples: Iterable[Example]) -> bool:
    return any(len(example.labels) != 1 for example in examples)
