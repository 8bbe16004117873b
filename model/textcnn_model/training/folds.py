"""Which rows are held out of which run, so that each is scored by a model that did not see it."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from textcnn_model.data.example import Example, where
from textcnn_model.data.hashing import text_hashes

logger = logging.getLogger(__name__)

NEVER_HELD_OUT = -1
_FOLDS, _FOLDS_OF_A_LARGE_FILE = 5, 10
_LARGE_FILE_TEXTS = 5000
_ENOUGH_TEXTS = 800


def assign_folds(examples: Sequence[Example]) -> list[int]:
    """Each row's fold. Copies of a text share one, and only as many folds are used as it takes to get enough rows."""
    hashes = text_hashes(example.text for example in examples).tolist()
    texts = len(set(hashes))
    parts = _FOLDS if texts < _LARGE_FILE_TEXTS else _FOLDS_OF_A_LARGE_FILE
    used = round(_ENOUGH_TEXTS * parts / texts) if parts == _FOLDS else 1
    if used >= parts - 1:  # Every row gets its turn, so each label can be spread evenly.
        fold_of = even_folds(examples, hashes, parts)
    else:  # A text's hash decides, so that models of a growing file hold out the same rows, and can be compared.
        fold_of = {value: fold if (fold := value * parts >> 64) < used else NEVER_HELD_OUT for value in hashes}
    # A label that would be left with no row to learn from keeps all of its rows.
    pairs = list(zip(examples, hashes, strict=True))
    spread = Counter(label for label, _ in {(label, fold_of[value]) for each, value in pairs for label in each.labels})
    fold_of |= {value: NEVER_HELD_OUT for each, value in pairs if any(spread[label] == 1 for label in each.labels)}
    return [fold_of[value] for value in hashes]


def even_folds(examples: Sequence[Example], hashes: list[int], parts: int) -> dict[int, int]:
    """The fold of each text's hash, with every label spread evenly."""
    in_order = dict.fromkeys(value for _, value in sorted(zip((each.labels for each in examples), hashes, strict=True)))
    return {value: place % parts for place, value in enumerate(in_order)}


def without_copies(validation: Sequence[Example], training: Sequence[Example]) -> list[Example]:
    """The rows of a user's own validation file that the model will not have seen."""
    own, trained = (text_hashes(example.text for example in each) for each in (validation, training))
    copies = list(compress(validation, np.isin(own, trained)))
    if copies:
        logger.warning("--dev: left out for being in the training file too: %s", where(copies))
    left_out = {example.place for example in copies}
    return [example for example in validation if example.place not in left_out]
