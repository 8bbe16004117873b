"""Group texts into calls to a network, padded so that no text changes another's result."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.tables import TablesRecord
from textcnn_model.bundle.config import Config
from textcnn_model.runtime.token_batch import TokenBatch, TokenIds

Run = Callable[[TokenIds], NDArray[np.float32]]  # [texts, time] to [texts, classes]

_COST_PER_TEXT = 50
_PROBABILITIES_PER_BLOCK = 2**19
_USUAL_TOKENS = 128
_ROW_BYTES = 2**22  # With more, the rows that a call looks up leave the cache.
_ROW_BYTES_ON_GPU, _MAX_TOKENS_ON_GPU = 2**28, 2**16  # About what one of `Classifier`'s blocks needs.
MAX_TOKENS_IN_A_SMALL_CALL = 2048


class CallSize(NamedTuple):
    tokens: int  # The most in a call, unless one text has more.
    pads: int  # This many pads cost about as much time as one more call.
    margin: int = 0  # The most that the graph itself adds to each text.
    few_shapes: bool = False  # Fill every call, and round its width up to a power of two.


_CONVOLUTIONS = CallSize(tokens=768, pads=8)
# cuDNN spends milliseconds planning whenever the shape changes, so all usual calls have the same one.
_CONVOLUTIONS_ON_GPU = CallSize(tokens=2**14, pads=2**14, few_shapes=True)


def _lookup_size(tables: TablesRecord, on_gpu: bool) -> CallSize:
    bytes_per_token, margin = tables.bytes_per_token, tables.max_padding
    if on_gpu:
        return CallSize(min(_ROW_BYTES_ON_GPU // bytes_per_token, _MAX_TOKENS_ON_GPU), 2**14, margin)
    return CallSize(min(_ROW_BYTES // bytes_per_token, MAX_TOKENS_IN_A_SMALL_CALL), 256, margin)


def cost_of(texts: Sequence[str]) -> int:
    """A measure of the time that texts will take, known before tokenizing. A character counts as one."""
    return sum(map(len, texts)) + _COST_PER_TEXT * len(texts)


def texts_per_block(labels: int) -> int:
    """The most texts to work on at once, so that their probabilities take little memory."""
    return max(_PROBABILITIES_PER_BLOCK // labels, 1)


@dataclass(frozen=True)
class LengthBucketer:
    padding: Padding
    end_id: int | None = None
    fixed_batch: int | None = None
    size: CallSize = _CONVOLUTIONS

    @classmethod
    def of(cls, config: Config, on_gpu: bool = False) -> Self:
        if config.tables and not config.tables.convolutions_left:
            size = _lookup_size(config.tables, on_gpu)
        else:
            size = _CONVOLUTIONS_ON_GPU if on_gpu else _CONVOLUTIONS
        return cls(config.text_rules.padding, config.end_id, config.fixed_batch, size)

    def run(self, network: Run, batch: TokenBatch) -> NDArray[np.float32]:
        """A row for each text, in order. There must be at least one."""
        if batch.lengths == [tokens := len(batch.ids)] and self._pads_simply:
            return network(np.concatenate((batch.ids, self._pads[: self.padding.length_of(tokens) - tokens]))[None])
        order, parts = zip(*((rows, self._call(network, matrix)) for rows, matrix in self.calls(batch)), strict=True)
        by_length = np.concatenate(parts)
        outputs = np.empty_like(by_length)
        outputs[np.concatenate(order)] = by_length
        return outputs

    def calls(self, batch: TokenBatch) -> Iterator[tuple[NDArray[np.int64], TokenIds]]:
        """For each call, which texts it has, and those texts padded to one width."""
        tokens = np.array(batch.lengths, np.int32)
        order = tokens.argsort()
        starts, tokens = np.array(batch.starts)[order], tokens[order]
        lengths = self.lengths(tokens)
        for call in self._plan(lengths) if lengths else ():
            yield order[call], self._matrix(batch.ids, starts[call], tokens[call], self._width(lengths[call.stop - 1]))

    def warm_up(self, network: Run) -> None:
        """Make one call of the full size, so that later calls find their memory allocated and their shape planned."""
        width = self._width(self.padding.length_of(0))
        self._call(network, np.full((self._max_rows(width), width), self.padding.pad_id, dtype=np.int64))

    def lengths(self, tokens: NDArray[np.integer]) -> list[int]:
        """The lengths of texts with that many tokens, once they are padded."""
        lengths: list[int] = np.maximum(tokens + self.padding.extra, self.padding.shortest).tolist()
        return [min(length, longest) for length in lengths] if (longest := self.padding.longest) else lengths

    def pad(self, batch: TokenBatch) -> TokenIds:
        """One row a text, as wide as the longest needs."""
        width = self.padding.length_of(max(batch.lengths))
        return self._matrix(batch.ids, np.array(batch.starts), np.array(batch.lengths), width)

    @cached_property
    def _pads_simply(self) -> bool:
        """Whether a single text needs only pads after it."""
        return self.padding.side == "right" and not (self.fixed_batch or self.size.few_shapes)

    @cached_property
    def _pads(self) -> TokenIds:
        return np.full(self.padding.length_of(0), self.padding.pad_id)

    @cached_property
    def _mixes_lengths(self) -> bool:
        return self.padding.invariant or self.end_id is not None

    def _width(self, length: int) -> int:
        if not (self.size.few_shapes and self._mixes_lengths):
            return length
        width = 1 << (max(length, _USUAL_TOKENS) - 1).bit_length()
        return min(width, self.padding.longest or width)

    def _max_rows(self, width: int) -> int:
        return self.fixed_batch or max(self.size.tokens // (width + self.size.margin), 1)

    def _plan(self, lengths: list[int]) -> Iterator[slice]:
        """The texts for each call, given their sorted lengths. It takes those of one length at a time."""
        spare_pads = self.size.pads if self._mixes_lengths else 0
        start = end = tokens = 0
        while end < len(lengths):
            length = lengths[end]
            max_rows = self._max_rows(self._width(length))
            if end - start >= max_rows or (end - start) * length - tokens > spare_pads:
                yield slice(start, end)
                start, tokens = end, 0
            taken = min(bisect_right(lengths, length, end), start + max_rows) - end
            end, tokens = end + taken, tokens + taken * length
        yield slice(start, end)

    def _matrix(self, ids: TokenIds, starts: NDArray[np.int64], tokens: NDArray[np.integer], width: int) -> TokenIds:
        places = np.arange(width)
        filler: int | TokenIds = self.padding.pad_id
        if self.end_id is not None:
            filler = np.where(places < self.padding.shortest, filler, self.end_id)
        if self.padding.side == "left":
            starts, is_pad = starts + tokens - width, places < width - tokens[:, None]
        else:
            is_pad = places >= tokens[:, None]
        matrix = (ids if len(ids) else places).take(starts[:, None] + places, mode="clip")
        np.copyto(matrix, filler, where=is_pad)
        return matrix

    def _call(self, network: Run, matrix: TokenIds) -> NDArray[np.float32]:
        if not (self.fixed_batch or self.size.few_shapes):
            return network(matrix)
        rows, width = matrix.shape
        return network(np.resize(matrix, (self._max_rows(width), width)))[:rows]
