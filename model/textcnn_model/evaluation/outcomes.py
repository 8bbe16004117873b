"""What a model said about each labelled row, beside what was true. Its size does not depend on the number of labels."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Config
from textcnn_model.data.example import Example, where
from textcnn_model.errors import DataError, listing
from textcnn_model.options import Options
from textcnn_model.results import Output, Results, abstentions

logger = logging.getLogger(__name__)

RANKS = (1, 3, 5)


@dataclass(frozen=True, slots=True)
class Answer:
    labels: tuple[str, ...]
    score: float  # The probability of its first label.
    confidence: float  # The probability that the whole answer is right.
    certainty: float
    unreadable: bool
    likeliest: tuple[str, ...] = ()  # Of a multi-label model, for precision at k.


def answers_in(output: Output) -> list[Answer]:
    if output.labels is None:
        return list(map(Answer, zip(output.label), output.score, output.score, output.certainty, output.unreadable))
    labels, likeliest = map(tuple, output.labels), map(tuple, Results(output, Options()).top(RANKS[-1])[0])
    return list(map(Answer, labels, output.score, output.certainty, output.certainty, output.unreadable, likeliest))


@dataclass(frozen=True)
class Outcomes:
    config: Config
    examples: Sequence[Example]
    answers: Sequence[Answer]
    threshold: float | None = None

    @classmethod
    def of(cls, classifier: BatchClassifier, examples: Sequence[Example], threshold: float | None = None) -> Self:
        blocks = classifier.in_blocks([example.text for example in examples], answers_in)
        answers = [answer for block in blocks for answer in block]
        return cls(classifier.config, examples, answers, classifier.config.threshold_for(threshold))

    @cached_property
    def label_sets(self) -> list[tuple[set[str], set[str]]]:
        """Each row's actual and predicted labels."""
        return [(set(row.labels), set(said.labels)) for row, said in zip(self.examples, self.answers, strict=True)]

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return _flags(actual == predicted for actual, predicted in self.label_sets)

    @cached_property
    def hits(self) -> NDArray[np.int64]:
        """How many of each row's labels were given."""
        return np.array([len(actual & predicted) for actual, predicted in self.label_sets])

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """Each row's actual and predicted labels, counted together."""
        return np.array([len(actual) + len(predicted) for actual, predicted in self.label_sets])

    @cached_property
    def unseen(self) -> NDArray[np.bool_]:
        """Which rows have a label that the model never saw."""
        known = set(self.config.labels)
        return _flags(not known.issuperset(example.labels) for example in self.examples)

    @cached_property
    def confidence(self) -> NDArray[np.float64]:
        return np.array([answer.confidence for answer in self.answers])

    @cached_property
    def certainty(self) -> NDArray[np.float64]:
        return np.array([answer.certainty for answer in self.answers])

    def kept(self, threshold: float | None) -> NDArray[np.bool_]:
        """Which rows the model would not abstain on."""
        return ~_flags(abstentions([each.unreadable for each in self.answers], self.certainty.tolist(), threshold))


def _flags(values: Iterable[bool]) -> NDArray[np.bool_]:
    return np.fromiter(values, np.bool_)


def check_labels(
    examples: Sequence[Example],
    labels: Sequence[str],
    multi_label: bool,
    all_may_be_unseen: bool = False,
    model: str = "the model",
    warn: Callable[[str], None] = logger.warning,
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
    warn(f"Labels that {model} never saw count as mistakes: {listing(sorted(unseen))}, on {rows}.")
