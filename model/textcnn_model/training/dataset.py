"""The rows that a model learns from and is measured on, checked before any work starts."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_model.data.example import Example, is_multi_label, where
from textcnn_model.errors import DataError, listing
from textcnn_model.evaluation.outcomes import check_labels
from textcnn_model.evaluation.threshold import check_enough_rows
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.split import split, without_copies

logger = logging.getLogger(__name__)

_MAX_LABELS_OF_ONE_ROW = 100
_MAX_LABELS_SHOWN = 20
_FEW_ROWS, _FEW_SHARE = 3, 0.02


class Dataset(NamedTuple):
    columns: dict[str, int]  # Each label's place among the network's outputs.
    multi_label: bool
    training: Sequence[Example]
    validation: Sequence[Example]

    def targets(self, examples: Sequence[Example]) -> NDArray[np.float32]:
        """[rows, labels], 1 where a row has that label. Ask for few rows at a time, as there may be many labels."""
        matrix = np.zeros((len(examples), len(self.columns)), np.float32)
        for row, example in enumerate(examples):
            for label in example.labels:
                if label in self.columns:
                    matrix[row, self.columns[label]] = 1
        return matrix

    def shares(self) -> NDArray[np.float32]:
        """The share of the training rows that have each label."""
        counts = _label_counts(self.training)
        return np.array([counts[label] / len(self.training) for label in self.columns], np.float32)


def make_dataset(examples: Sequence[Example], dev: Sequence[Example] | None, recipe: Recipe) -> Dataset:
    """It validates on `dev`, or else on a part of `examples`."""
    counts, multi_label = _label_counts(examples), is_multi_label(examples)
    logger.info("%s", _describe(counts, len(examples)))
    _check_counts(counts, examples)
    if multi_label and recipe.balance_classes:
        raise DataError("--balance-classes needs one label a row; with several, each label gets its own threshold")
    several = [example for example in examples if len(example.labels) > 1]
    if 0 < len(several) <= max(_FEW_ROWS, _FEW_SHARE * len(examples)):
        logger.warning("The model will be multi-label only because of the several labels on %s", where(several))
    labels = sorted(counts)
    training, validation = split(examples) if dev is None else (examples, without_copies(dev, examples))
    check_labels(validation, labels, multi_label)
    if recipe.target_accuracy:
        check_enough_rows(len(validation))
    return Dataset({label: column for column, label in enumerate(labels)}, multi_label, training, validation)


def _label_counts(examples: Sequence[Example]) -> Counter[str]:
    return Counter(label for example in examples for label in example.labels)


def _describe(counts: Counter[str], rows: int) -> str:
    lines = [f"{count:10,}  {listing([label])}" for label, count in counts.most_common()]
    if len(lines) > _MAX_LABELS_SHOWN:
        half = _MAX_LABELS_SHOWN // 2
        lines[half:-half] = [f"{'':12}and {len(lines) - 2 * half:,} more, down to the rarest:"]
    return "\n".join([f"Found {len(counts):,} label{'s' * (len(counts) != 1)} on {rows:,} rows:", *lines])


def _check_counts(counts: Counter[str], examples: Sequence[Example]) -> None:
    if len(counts) < 2:
        raise DataError(f"training needs two labels or more, and {listing(counts)} is the only one ({where(examples)})")
    lonely = {label for label, count in counts.items() if count == 1}
    if len(lonely) > max(_MAX_LABELS_OF_ONE_ROW, 0.9 * len(examples)):
        raise DataError(f"nearly every row has a label of its own ({listing(counts, 3)}); check --label-column")
    if lonely:
        rows = where(example for example in examples if not lonely.isdisjoint(example.labels))
        logger.warning("One example is too few to learn much from: %s, on %s", listing(sorted(lonely)), rows)
