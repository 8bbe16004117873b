"""A convolution as table lookups (the precomputation of Devlin et al., 2014).

A first convolution reads only embedding rows, so what a token adds at each offset of a window can be worked out ahead
for the whole vocabulary. For a kernel of 2 and the text `a b c`, writing a0 for a's row in the table of offset 0:

    offset 0    a0         b0
    offset 1    b1         c1
    sum         a0 + b1    b0 + c1    the scores of the windows (a b) and (b c)

Two ids follow the vocabulary. One is a convolution's own padding of zeros. The other, the end, fills out a batch: it
has a very negative score, so max pooling ignores any window that contains it. No byte can stand for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.ops import symbolic

from textcnn_model.architecture.rounding import Floats, round_to_bytes, taps_of
from textcnn_model.architecture.tables import Sums, Table
from textcnn_model.network.module import Conv, pad_time

_NEVER_THE_MAXIMUM = -1e30
_WINDOWS_PER_RUN = 32


def end_id(vocabulary_size: int) -> int:
    return vocabulary_size + 1


class ConvLookup(nn.Module, ABC):
    """Token ids [batch, time] to the scores [batch, windows, filters] of convolutions that slide together."""

    def __init__(self, table: Table, vocabulary_size: int) -> None:
        super().__init__()
        self._table, self._vocabulary_size = table, vocabulary_size

    @abstractmethod
    def scores(self, tokens_by_offset: list[Tensor]) -> Tensor: ...

    def forward(self, token_ids: Tensor) -> Tensor:
        table, conv = self._table, self._table.convs[0]
        if table.edges == "full":  # The same as below, in one operator fewer.
            edge, kernel = self._edge(token_ids), table.kernel_size
            return self.scores([_between(edge, kernel - after, token_ids, after) for after in range(1, kernel + 1)])
        left, right = table.pads
        if conv.padding_mode == "zeros" and (left or right):
            text = _between(self._edge(token_ids), left, token_ids, right)
        else:
            text = pad_time(token_ids, left, right, conv.padding_mode)
        starts = range(0, table.kernel_size * conv.dilation, conv.dilation)
        return self.scores([text[:, start : start - starts[-1] or None : conv.stride] for start in starts])

    def _edge(self, token_ids: Tensor) -> Tensor:
        """A column of the id that pads a text. CUDA has no Pad for integers."""
        filler = end_id(self._vocabulary_size) if self._table.edges == "none" else self._vocabulary_size
        return token_ids[:, :1].clamp(filler, filler)


class FloatLookup(ConvLookup):
    """Its tables are products of constants. That keeps the file small, and onnxruntime works them out at load."""

    def __init__(self, table: Table, convs: Sequence[Conv], embedding: nn.Parameter) -> None:
        """`embedding` comes from `extended`."""
        super().__init__(table, len(embedding) - 2)
        self.embedding = embedding
        self.taps = nn.ParameterList(map(nn.Parameter, _side_by_side([_extended_taps(conv) for conv in convs])))

    @staticmethod
    def extended(embedding: Tensor) -> nn.Parameter:
        """With rows for the two extra ids, a column of ones that carries the bias, and a column that marks the end."""
        extended = functional.pad(embedding, (0, 2, 0, 2))
        extended[:, -2] = extended[-1, -1] = 1
        return nn.Parameter(extended)

    def scores(self, tokens_by_offset: list[Tensor]) -> Tensor:
        return reduce(torch.add, map(functional.embedding, tokens_by_offset, (self.embedding @ t for t in self.taps)))


class ByteLookup(ConvLookup):
    """Its scores are whole numbers, which `scale` and `shift` turn into the real ones. That keeps their order."""

    def __init__(
        self, table: Table, groups: Sequence[Sequence[Conv]], embedding: Tensor, sums: Sums, pooled: bool
    ) -> None:
        """Each group of convolutions shares a table. `pooled` says that only a maximum over time follows."""
        super().__init__(table, len(embedding))
        rounded = [[round_to_bytes(embedding.numpy(), *_taps_and_bias(conv), sums) for conv in each] for each in groups]
        self.levels = nn.ModuleList(
            nn.ParameterList(nn.Parameter(rows, False) for rows in _side_by_side([each.levels for each in group]))
            for group in rounded
        )
        self.scale = torch.from_numpy(np.concatenate([each.scale for group in rounded for each in group]))
        self.shift = torch.from_numpy(np.concatenate([each.shift for group in rounded for each in group]))
        self._sum_type, self._pooled = torch.uint8 if sums == "int8" else torch.int16, pooled

    def scores(self, tokens_by_offset: list[Tensor]) -> Tensor:
        fetched = (map(functional.embedding, tokens_by_offset, each.parameters()) for each in self.levels)
        sums = (reduce(torch.add, (rows.to(self._sum_type) for rows in each)) for each in fetched)
        return torch.cat([_best_of_runs(each) if self._pooled else each for each in sums], dim=2)


def _best_of_runs(levels: Tensor) -> Tensor:
    """onnxruntime's ReduceMax is slow on bytes. Its MaxPool is fast, between two transposes that it then drops."""
    if levels.dtype != torch.uint8 or not torch.onnx.is_in_onnx_export():
        return levels
    (batch, windows, filters), size = levels.shape, _WINDOWS_PER_RUN
    settings: dict[str, Any] = {"kernel_shape": [size], "strides": [size], "auto_pad": "SAME_UPPER"}
    shape = (batch, filters, (windows + size - 1) // size)
    return symbolic("MaxPool", [levels.mT], settings, dtype=torch.uint8, shape=shape).mT


def _between(edge: Tensor, left: int, token_ids: Tensor, right: int) -> Tensor:
    return torch.cat([*[edge] * left, token_ids, *[edge] * right], dim=1)


def _taps_and_bias(conv: Conv) -> tuple[Floats, Floats]:
    bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
    return taps_of(conv.weight.detach().numpy(), conv.groups), bias.numpy()


def _extended_taps(conv: Conv) -> Floats:
    taps, bias = _taps_and_bias(conv)
    taps = np.pad(taps, ((0, 0), (0, 2), (0, 0)))
    taps[0, -2], taps[:, -1] = bias, _NEVER_THE_MAXIMUM
    return taps


def _side_by_side(arrays: Sequence[np.ndarray]) -> list[Tensor]:
    """For each offset, the filters of all these [kernel, rows, filters]. Narrower kernels are filled out with zeros."""
    return [
        torch.from_numpy(np.hstack([each[offset] if offset < len(each) else 0 * each[0] for each in arrays]))
        for offset in range(max(map(len, arrays)))
    ]
