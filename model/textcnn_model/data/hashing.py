"""Hashes of texts, for recognizing a training row without storing it."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from textcnn_model.data.example import Example

# With a million training rows, about one new text in 4,000 is mistaken for one of them.
_SHORT_HASH = np.dtype("<u4")


def text_hashes(examples: Iterable[Example]) -> NDArray[np.uint64]:
    """Texts that differ only in case or spacing count as copies. Bundles hold these, so they must never change."""
    keys = ("".join(unicodedata.normalize("NFKC", example.text).casefold().split()) for example in examples)
    digests = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def record_of(examples: Iterable[Example]) -> bytes:
    """Four bytes of each distinct text's hash, sorted."""
    return np.unique(text_hashes(examples).astype(_SHORT_HASH)).tobytes()


def on_record(examples: Iterable[Example], record: bytes) -> NDArray[np.bool_]:
    return np.isin(text_hashes(examples).astype(_SHORT_HASH), np.frombuffer(record, _SHORT_HASH))
