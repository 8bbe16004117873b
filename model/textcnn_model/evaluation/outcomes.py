"""What a model said about each labelled row, beside what was true."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.classifier import Classifier
from textcnn_model.data.example import Example, where
from textcnn_model.decisions import certainty_of, chosen_labels, confidence_of
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcomes:
    examples: Sequence[Example]
    probabilities: NDArray[np.float32]  # [rows, the model's labels]
    empty: NDArray[np.bool_]  # Which texts have no tokens.
    known_labels: Sequence[str]
    label_thresholds: Sequence[float] | None = None  # Only a multi-label model has these.
    threshold: float | None = None

    @classmethod
    def of(cls, classifier: Classifier, examples: Sequence[Example], threshold: float | None = None) -> Self:
        config = classifier.config
        threshold = config.threshold_for(threshold)
        blocks = classifier.in_blocks(
            [each.text for each in examples], lambda each: (each.probabilities, each.unreadable)
        )
        probabilities, empty = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        return cls(examples, probabilities, empty.astype(np.bool_), config.labels, config.label_thresholds, threshold)

    @property
    def multi_label(self) -> bool:
        return self.label_thresholds is not None

    @cached_property
    def labels(self) -> list[str]:
        """The model's, then any that it never saw."""
        present = {label for example in self.examples for label in example.labels}
        return [*self.known_labels, *sorted(present.difference(self.known_labels))]

    @cached_property
    def actual(self) -> NDArray[np.bool_]:
        return label_matrix(self.examples, self.labels)

    @cached_property
    def predicted(self) -> NDArray[np.bool_]:
        chosen = chosen_labels(self.probabilities, self.label_thresholds)
        return np.pad(chosen, ((0, 0), (0, len(self.labels) - len(self.known_labels))))

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray((self.actual == self.predicted).all(axis=1))

    @cached_property
    def unseen(self) -> NDArray[np.bool_]:
        """Which rows have a label that the model never saw."""
        return np.asarray(self.actual[:, len(self.known_labels) :].any(axis=1))

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        return confidence_of(self.probabilities, self.label_thresholds)

    @cached_property
    def certainty(self) -> NDArray[np.float64]:
        return np.array(certainty_of(self.probabilities, self.label_thresholds), dtype=np.float64)

    def kept(self, threshold: float | None) -> NDArray[np.bool_]:
        """Which rows the model would not abstain on."""
        return ~self.empty & (self.certainty >= (threshold or 0))


def check_labels(
    examples: Sequence[Example],
    labels: Sequence[str],
    multi_label: bool,
    all_may_be_unseen: bool = False,
    model: str = "the model",
) -> None:
    """Refuse rows that a model with these labels cannot be measured on, and report those that it must get wrong."""
    if not multi_label and (several := [example for example in examples if len(example.labels) > 1]):
        raise DataError(f"{model} gives one label a text, and there are several on {where(several)}")
    present = {label for example in examples for label in example.labels}
    if not (unseen := present.difference(labels)):
        return
    rows = where(example for example in examples if not unseen.isdisjoint(example.labels))
    if unseen == present and not all_may_be_unseen:
        raise DataError(
            f"none of the labels {listing(sorted(present), 5)} ({rows}) is one of {model}'s {listing(labels, 5)}"
        )
    logger.warning("Labels that %s never saw count as mistakes: %s, on %s", model, listing(sorted(unseen)), rows)


def label_matrix(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.bool_]:
    """[rows, labels], true where a row has that label."""
    columns = {label: column for column, label in enumerate(labels)}
    matrix = np.zeros((len(examples), len(labels)), dtype=np.bool_)
    for row, example in enumerate(examples):
        for label in example.labels:
            if label in columns:
                matrix[row, columns[label]] = True
    return matrix
