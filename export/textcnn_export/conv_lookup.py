"""A convolution as table lookups, laid out so that each token's rows are fetched in one piece.

With a kernel of k, a token is in k windows, so the table has k rows for it: last offset first. A text is padded to n
tokens, one short of a multiple of k, and treated as a ring. Every kth token is fetched, going round until all are.
The k * n rows are then cut into k blocks of n, which add up to the score of the window that ends at each place.

For k = 2 and the text `a b c`, tokens are fetched in the order a, c, b. Writing a0 for a's row at offset 0:

    fetched    a1 a0 c1 c0 b1 b0
    block 1    a1       a0       c1
    block 2    c0       b1       b0
    sum        c0 + a1  a0 + b1  b0 + c1    the windows (c a), which wraps round, then (a b) and (b c)
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from textcnn_model.architecture.tables import Table
from textcnn_model.network.module import pad_time


class ConvLookup(nn.Module, ABC):
    """Token ids [batch, time] to the scores [batch, windows, filters] of the convolutions that share a table."""

    def __init__(self, table: Table, filters: int, zero: int, end: int | None) -> None:
        super().__init__()
        self._kernel, self._filters, self._conv = table.kernel_size, filters, table.convs[0]
        self._step = self._kernel * self._conv.dilation
        # If only a maximum follows, a gap of fillers keeps the windows that wrap round from changing it.
        self._gap, self._filler, self._zero = 0, zero, zero
        if table.edges == "full":  # One window of zeros has the same maximum as many.
            self._gap = self._kernel
        elif table.edges == "none" and end is not None:
            self._gap, self._filler = 1, end
        self.pads = nn.Buffer(torch.tensor([[0, 0, 0, self._fillers_after(length)] for length in range(self._step)]))

    @abstractmethod
    def rows(self) -> Tensor:
        """[vocabulary, kernel * filters]"""

    @abstractmethod
    def add_up(self, blocks: Tensor) -> Tensor:
        """[batch, kernel, values] to floats [batch, 1, values]."""

    def rescaling(self) -> list[nn.Module]:
        """What is still to be done to each score. It keeps their order, so it can wait until after a maximum."""
        return []

    def forward(self, token_ids: Tensor) -> Tensor:
        conv, kernel, filters = self._conv, self._kernel, self._filters
        text = token_ids if self._gap else pad_time(token_ids, *conv.pads, conv.padding_mode, self._zero)
        ring, table = self._closed(text), self.rows()
        batch, size = ring.shape
        if conv.dilation > 1:  # Among every dth token, a window's are next to each other.
            ring = _around(ring, torch.arange(size) * conv.dilation)
        order = _op("Tile", ring, torch.tensor([1, kernel]), shape=(batch, kernel * size))[:, ::kernel]
        rows = _op("Gather", table, order, shape=(batch, size, kernel * filters))
        blocks = _reshaped(rows, (0, kernel, -1), (batch, kernel, size * filters))
        scores = _reshaped(self.add_up(blocks), (0, -1, filters), (batch, size, filters))
        if self._gap:
            return scores
        ends = torch.arange(conv.window - 1, text.shape[1], conv.stride)
        return _around(scores, ends * ((size + 1) // conv.dilation))  # Around the ring, this divides by the dilation.

    def _fillers_after(self, length: int) -> int:
        """With these lengths a window's rows are always added in one order, so padding cannot change its rounding."""
        return self._gap + self._step - 1 - (length + self._gap) % self._step

    def _closed(self, text: Tensor) -> Tensor:
        batch, length = text.shape
        measured = symbolic("Shape", [text], {"start": 1}, dtype=torch.int64, shape=[1])
        pads = _op("GatherND", self.pads, _op("Mod", measured, torch.tensor([self._step]), shape=[1]), shape=[4])
        return _op("Pad", text, pads, torch.tensor(self._filler), shape=(batch, length + self._fillers_after(length)))


def _around(ring: Tensor, places: Tensor) -> Tensor:
    return ring.index_select(1, _op("Mod", places, torch.full([], ring.shape[1]), shape=places.shape))


def _op(name: str, first: Tensor, *more: Tensor, shape: Sequence[int]) -> Tensor:
    """Exactly one ONNX operator. torch's own would export as several, and each costs 2% on a single text."""
    return symbolic(name, (first, *more), dtype=first.dtype, shape=shape)


def _reshaped(values: Tensor, pattern: Sequence[int], shape: Sequence[int]) -> Tensor:
    """In `pattern`, 0 keeps a size and -1 takes the rest, so the graph need not work the shape out."""
    return _op("Reshape", values, torch.tensor(pattern), shape=shape)
