"""Hashes of texts, for recognizing a training row without storing it."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# With a million training rows, about one new text in 4,000 is mistaken for one of them.
_SHORT_HASH = np.dtype("<u4")


def text_hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Texts that differ only in case or spacing count as copies. Bundles hold these, so they must never change."""
    keys = ("".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)
    digests = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def record_of(texts: Iterable[str]) -> bytes:
    """Four bytes of each distinct text's hash, sorted."""
    return np.unique(text_hashes(texts).astype(_SHORT_HASH)).tobytes()


def on_record(texts: Iterable[str], record: bytes) -> NDArray[np.bool_]:
    return np.isin(text_hashes(texts).astype(_SHORT_HASH), np.frombuffer(record, _SHORT_HASH))
