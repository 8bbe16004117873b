"""The rows that a model learns from and is measured on, checked before any work starts."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_model.data.example import Example, is_multi_label, where
from textcnn_model.data.hashing import text_hashes
from textcnn_model.data.labelled import Labelled
from textcnn_model.errors import DataError, listing
from textcnn_model.evaluation.outcomes import check_labels
from textcnn_model.evaluation.targets import check_targets
from textcnn_model.evaluation.threshold import check_enough_rows
from textcnn_model.training.folds import NEVER_HELD_OUT, assign_folds, without_copies
from textcnn_model.training.recipe import Recipe

logger = logging.getLogger(__name__)

_MAX_LABELS_OF_ONE_ROW = 100
_MAX_LABELS_SHOWN = 20
_FEW_ROWS, _FEW_SHARE = 3, 0.02
_MAX_UNLABELLED, _MAX_BYTES, _CHARACTERS_READ = 20_000, 2_000_000, 600


class Lesson(NamedTuple):
    """What one run learns from."""

    texts: Sequence[str]
    targets: Callable[[list[int]], NDArray[np.float32]]  # [rows, labels] for some rows, as all may not fit in memory.
    shares: NDArray[np.float32]  # The mean target.
    multi_label: bool
    taught: bool = False


class Dataset(NamedTuple):
    columns: dict[str, int]  # Each label's place among the network's outputs.
    multi_label: bool
    examples: Sequence[Example]
    folds: list[int]  # Of each example.
    held_out: dict[int | None, list[Example]]  # By fold. The rows of --dev are under None, as no run trains on them.
    unlabelled: list[str]
    names: Sequence[Example] = ()  # Every run learns from these, and none is measured on them.

    @property
    def labels_with_no_rows(self) -> set[str]:
        return {each.labels[0] for each in self.names} - _label_counts(self.examples).keys()

    def targets(self, examples: Sequence[Example]) -> NDArray[np.float32]:
        return targets_of(examples, self.columns)

    def shares(self, examples: Sequence[Example]) -> NDArray[np.float32]:
        """The mean target, of these rows and the names."""
        examples = [*examples, *self.names]
        counts: dict[str, float] = dict.fromkeys(self.columns, 0)
        for example in examples:
            for label, probability in _target_of(example).items():
                counts[label] += probability
        return np.array([max(counts[label], 0.5) / len(examples) for label in self.columns], np.float32)

    def lesson(self, without_fold: int | None) -> Lesson:
        examples = [each for each, fold in zip(self.examples, self.folds, strict=True) if fold != without_fold]
        shares, examples = self.shares(examples), [*examples, *self.names]
        texts = [example.text for example in examples]
        return Lesson(texts, lambda rows: self.targets([examples[row] for row in rows]), shares, self.multi_label)


def columns_of(examples: Sequence[Example]) -> dict[str, int]:
    labels = {label for example in examples for label in (*example.labels, *(example.probabilities or ()))}
    return {label: column for column, label in enumerate(sorted(labels))}


def targets_of(examples: Sequence[Example], columns: dict[str, int]) -> NDArray[np.float32]:
    """[rows, labels]: 1 where a row has that label, or its probability."""
    matrix = np.zeros((len(examples), len(columns)), np.float32)
    for row, example in enumerate(examples):
        for label, probability in _target_of(example).items():
            if label in columns:
                matrix[row, columns[label]] = probability
    return matrix


def make_dataset(data: Labelled, dev: Sequence[Example] | None, recipe: Recipe) -> Dataset:
    examples = data.examples
    counts, multi_label = _label_counts(examples), is_multi_label(examples)
    listed = [each.labels[0] for each in data.names]
    logger.info("%s", _describe(Counter(dict.fromkeys(listed, 0) | counts), len(examples)))
    if not listed:
        _check_counts(counts, examples)
    if multi_label and recipe.balance_classes:
        raise DataError("--balance-classes needs one label a row; with several, each label gets its own threshold")
    several = [example for example in examples if len(example.labels) > 1]
    if 0 < len(several) <= max(_FEW_ROWS, _FEW_SHARE * len(examples)):
        logger.warning("The model will be multi-label only because of the several labels on %s", where(several))
    labels = list(columns := columns_of([*examples, *data.names]))
    held_out: dict[int | None, list[Example]] = {}
    if dev is None:
        folds = assign_folds(examples) if examples else []
        for fold in sorted(set(folds) - {NEVER_HELD_OUT}):
            held_out[fold] = [example for example, own in zip(examples, folds, strict=True) if own == fold]
    else:
        folds, held_out[None] = [NEVER_HELD_OUT] * len(examples), without_copies(dev, examples)
        check_labels(held_out[None], labels, multi_label)
    if (recipe.target_accuracy or recipe.targets) and not (examples or dev):
        raise DataError("a target needs labelled rows to be measured on; `textcnn suggest` picks some to label")
    if recipe.target_accuracy:
        check_enough_rows(sum(map(len, held_out.values())))
    check_targets(recipe.targets, labels, multi_label, _label_counts([*chain.from_iterable(held_out.values())]))
    unlabelled = sample_of(data.unlabelled, [example.text for example in (*examples, *(dev or ()))])
    return Dataset(columns, multi_label, examples, folds, held_out, list(unlabelled.values()), data.names)


def sample_of(unlabelled: Sequence[str], labelled: Sequence[str]) -> dict[int, str]:
    """Different texts from all over the file, by their indices. A copy of a labelled one is left out.

    Their hashes choose them, so a later round of labelling gets nearly the same ones.
    """
    hashes, rows = np.unique(text_hashes(unlabelled), return_index=True)
    rows = rows[~np.isin(hashes, text_hashes(labelled))][: _MAX_UNLABELLED + 1]
    texts = [unlabelled[row][:_CHARACTERS_READ] for row in rows]  # The teacher reads, and labels, only the start.
    costs = np.cumsum([len(text.encode()) for text in texts])  # Bytes follow tokens more closely, across scripts.
    if (count := min(int((costs <= _MAX_BYTES).sum()), _MAX_UNLABELLED)) < len(texts):
        logger.info("Using a random sample of %s of the %s unlabelled texts", f"{count:,}", f"{len(unlabelled):,}")
    return dict(zip(rows.tolist(), texts[:count], strict=False))


def _target_of(example: Example) -> dict[str, float]:
    return example.probabilities or dict.fromkeys(example.labels, 1)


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
