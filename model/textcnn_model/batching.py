"""Group texts into calls to a network, padded so that none changes another's result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.architecture.padding import Padding
from textcnn_model.config import Config
from textcnn_model.encoder import TokenIds

Run = Callable[[TokenIds], NDArray[np.float32]]  # [texts, time] to [texts, classes]

# Beyond this, the rows that a call looks up no longer stay in the processor's cache.
_TOKENS_PER_CALL = 768
# Starting another call costs about as much as this many pads.
_PADS_PER_CALL = 64
_WORK_PER_TEXT = 50


def work_of(texts: Sequence[str]) -> int:
    """A measure of the time that texts will take, known before tokenizing. A character counts as one."""
    return sum(map(len, texts)) + _WORK_PER_TEXT * len(texts)


@dataclass(frozen=True)
class Batching:
    padding: Padding
    end_id: int | None = None
    fixed_batch: int | None = None

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.text_rules.padding, config.end_id, config.fixed_batch)

    def run(self, network: Run, token_ids: Sequence[TokenIds]) -> NDArray[np.float32]:
        """A row for each text, in order. There must be at least one."""
        if len(token_ids) == 1 and self.fixed_batch is None:
            [ids] = token_ids
            length = self.padding.length_of(len(ids))
            return network(ids[None] if length == len(ids) else self._matrix(token_ids, length))
        lengths = self.lengths(token_ids)
        calls = list(self._plan(lengths))
        matrices = (self._matrix([token_ids[index] for index in call], lengths[call[-1]]) for call in calls)
        by_length = np.concatenate([self._call(network, matrix) for matrix in matrices])
        outputs = np.empty_like(by_length)
        outputs[[index for call in calls for index in call]] = by_length
        return outputs

    def lengths(self, token_ids: Sequence[TokenIds]) -> list[int]:
        """Each text's length once it is padded."""
        tokens = list(map(len, token_ids))
        padded = {count: self.padding.length_of(count) for count in set(tokens)}
        return list(map(padded.__getitem__, tokens))

    def pad(self, token_ids: Sequence[TokenIds]) -> TokenIds:
        """One row a text, as wide as the longest needs."""
        return self._matrix(token_ids, self.padding.length_of(max(map(len, token_ids))))

    def _plan(self, lengths: list[int]) -> Iterator[list[int]]:
        """The indices of the texts for each call, shortest first."""
        spare_pads = _PADS_PER_CALL if self.padding.settled or self.end_id is not None else 0
        call: list[int] = []
        tokens = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__):
            length = lengths[index]
            tokens += length
            full = len(call) == self.fixed_batch if self.fixed_batch else tokens > _TOKENS_PER_CALL
            if call and (full or (len(call) + 1) * length - tokens > spare_pads):
                yield call
                call, tokens = [], length
            call.append(index)
        yield call

    def _matrix(self, token_ids: Sequence[TokenIds], width: int) -> TokenIds:
        matrix = np.full((len(token_ids), width), self.padding.pad_id, dtype=np.int64)
        if self.end_id is not None:
            matrix[:, self.padding.shortest :] = self.end_id
        if self.padding.side == "right":
            for row, ids in enumerate(token_ids):
                matrix[row, : len(ids)] = ids
        else:
            for row, ids in enumerate(token_ids):
                matrix[row, width - len(ids) :] = ids
        return matrix

    def _call(self, network: Run, matrix: TokenIds) -> NDArray[np.float32]:
        if self.fixed_batch is None:
            return network(matrix)
        return network(np.resize(matrix, (self.fixed_batch, matrix.shape[1])))[: len(matrix)]
