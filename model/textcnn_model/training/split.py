"""Hold rows out of training, to measure the model on."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from textcnn_model.data.example import Example, where
from textcnn_model.data.hashing import text_hashes

logger = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.1


def split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Training rows and validation rows.

    A text's hash picks its side, so copies stay together, and neither the order of the file nor its growth matters.
    A label that would be left with no training row keeps all of its rows.
    """
    hashes = text_hashes(examples).tolist()
    held_out = {value for value in hashes if value < _VALIDATION_SHARE * 2**64}
    pairs = list(zip(examples, hashes, strict=True))
    trained_labels = {label for example, value in pairs if value not in held_out for label in example.labels}
    held_out -= {value for example, value in pairs if not trained_labels.issuperset(example.labels)}
    return (
        [example for example, value in pairs if value not in held_out],
        [example for example, value in pairs if value in held_out],
    )


def without_copies(validation: Sequence[Example], training: Sequence[Example]) -> list[Example]:
    """The rows of a user's own validation file that the model will not have seen."""
    copies = list(compress(validation, np.isin(text_hashes(validation), text_hashes(training))))
    if copies:
        logger.warning("--dev: left out for being in the training file too: %s", where(copies))
    left_out = {example.place for example in copies}
    return [example for example in validation if example.place not in left_out]
