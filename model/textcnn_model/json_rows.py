"""Rows of probabilities as JSON, written by NumPy. With many labels, a Python float for each would cost the most."""

from collections.abc import Sequence
from functools import cache, lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

MIN_VALUES = 100  # With fewer, the fixed cost of the NumPy calls is larger than the saving.
_ZERO = b"0.00000000"


def json_objects(labels: tuple[str, ...], probabilities: NDArray[np.float64]) -> list[bytes]:
    """For each row, an object of label to probability. Every number has eight decimals, so all rows are one length."""
    template, first_decimals = _template(labels)
    rows = np.repeat(template, len(probabilities), axis=0)
    parts = np.rint(probabilities * 1e8).astype(np.uint32)
    low = parts - 10_000 * (high := parts // 10_000)  # `divmod` takes four times as long.
    digits = _four_digits().take(np.stack([high, low], axis=2), mode="wrap")
    # A view with eight bytes at every byte of a row, so that a number's decimals are written at once.
    cells = np.ndarray((len(rows), rows.shape[1] - 7), np.uint64, rows, strides=rows.strides)
    cells[:, first_decimals] = digits.view(np.uint64)[:, :, 0]
    certain_rows, certain_columns = np.divmod(np.flatnonzero(high == 10_000), len(labels))
    rows[certain_rows, first_decimals[certain_columns] - 2] = ord("1")
    objects: list[bytes] = rows.view(f"V{rows.shape[1]}")[:, 0].tolist()
    return objects


@lru_cache
def _template(labels: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    members = [msgspec.json.encode(label) + b":" + _ZERO for label in labels]
    ends = np.cumsum([len(member) + 1 for member in members])
    return np.frombuffer(b"{" + b",".join(members) + b"}", np.uint8)[None], ends - 8


@cache
def _four_digits() -> NDArray[np.uint32]:
    return np.frombuffer(b"".join(b"%04d" % number for number in range(10_000)), np.uint32)
