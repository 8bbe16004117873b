"""Hold rows out of training, to measure the model on."""

import hashlib
import logging
import unicodedata
from collections.abc import Sequence

from textcnn_model.data.example import Example, where

logger = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.1


def split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Training rows and validation rows.

    A text's hash picks its side, so copies stay together and the order of the file does not matter.
    A label that would be left with no training row keeps all of its rows.
    """
    hashes = [_text_hash(example.text) for example in examples]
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
    seen = {_text_hash(example.text) for example in training}
    copies = [example for example in validation if _text_hash(example.text) in seen]
    if copies:
        logger.warning("--dev: left out for being in the training file too: %s", where(copies))
    left_out = {example.place for example in copies}
    return [example for example in validation if example.place not in left_out]


def _text_hash(text: str) -> int:
    """Texts that differ only in case or spacing count as copies."""
    key = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
