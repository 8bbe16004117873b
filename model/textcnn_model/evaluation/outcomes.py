"""What a model said about each labelled row, beside what was true."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.data.example import Example, where
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcomes:
    examples: Sequence[Example]
    labels: list[str]  # The model's, then any that it never saw.
    actual: NDArray[np.bool_]  # [rows, labels]
    predicted: NDArray[np.bool_]  # [rows, labels]
    confidence: NDArray[np.float32]  # The probability that the model gives to its whole answer being right.
    multi_label: bool

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        probabilities: NDArray[np.float32],
        labels: Sequence[str],
        label_thresholds: Sequence[float] | None,
    ) -> Self:
        """Only a multi-label model has `label_thresholds`."""
        check_labels(examples, labels, multi_label=label_thresholds is not None)
        if label_thresholds is not None:
            predicted = probabilities >= np.array(label_thresholds)
            confidence = np.where(predicted, probabilities, 1 - probabilities).prod(axis=1)
        else:
            predicted = probabilities.argmax(axis=1)[:, None] == np.arange(len(labels))
            confidence = probabilities.max(axis=1)
        unseen = _unseen_labels(examples, labels)
        every_label = [*labels, *unseen]
        predicted = np.pad(predicted, ((0, 0), (0, len(unseen))))
        actual = label_matrix(examples, every_label)
        return cls(examples, every_label, actual, predicted, confidence, label_thresholds is not None)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray((self.actual == self.predicted).all(axis=1))


def check_labels(examples: Sequence[Example], labels: Sequence[str], multi_label: bool) -> None:
    """Refuse rows that a model with these labels cannot be measured on."""
    if not multi_label and (several := [example for example in examples if len(example.labels) > 1]):
        raise DataError(f"the model gives one label a text, and there are several on {where(several)}")
    labelled = [example for example in examples if example.labels]
    present = sorted({label for example in labelled for label in example.labels})
    if present and set(labels).isdisjoint(present):
        raise DataError(
            f"none of the labels {listing(present, 5)} ({where(labelled)}) is one of the model's {listing(labels, 5)}"
        )


def label_matrix(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.bool_]:
    """[rows, labels], true where a row has that label."""
    columns = {label: column for column, label in enumerate(labels)}
    matrix = np.zeros((len(examples), len(labels)), dtype=np.bool_)
    for row, example in enumerate(examples):
        for label in example.labels:
            if label in columns:
                matrix[row, columns[label]] = True
    return matrix


def _unseen_labels(examples: Sequence[Example], labels: Sequence[str]) -> list[str]:
    unseen = {label for example in examples for label in example.labels}.difference(labels)
    if unseen:
        rows = where(example for example in examples if not unseen.isdisjoint(example.labels))
        logger.warning("Labels never seen in training count as mistakes: %s, on %s", listing(sorted(unseen)), rows)
    return sorted(unseen)
