"""The token ids of many texts, in one array. An array for each text would cost a quarter of a short text's time."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

TokenIds = NDArray[np.int64]


class TokenBatch(msgspec.Struct, gc=False, eq=False):
    ids: TokenIds  # It may hold other ids between the texts.
    starts: list[int]
    lengths: list[int]

    @classmethod
    def of(cls, token_ids: Sequence[TokenIds]) -> Self:
        lengths = [*map(len, token_ids)]
        ids = np.concatenate(token_ids) if lengths else np.empty(0, np.int64)
        return cls(ids, [*accumulate(lengths, initial=0)][:-1], lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> TokenIds:
        start = self.starts[row]
        return self.ids[start : start + self.lengths[row]]

    def __iter__(self) -> Iterator[TokenIds]:
        return map(self.__getitem__, range(len(self)))

    def some(self, rows: slice) -> "TokenBatch":
        return TokenBatch(self.ids, self.starts[rows], self.lengths[rows])
