"""Convolution and max over time, several times faster to train than `Conv1d`.

Forward, a batch's distinct tokens meet the weights once each, as in the lookup graph.
Backward, only each filter's winning window has a gradient, so only those windows are visited.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def conv_max_pool(vectors: Tensor, inverse: Tensor, weights: Sequence[Tensor], padded: bool = True) -> Tensor:
    """Each filter's best score [batch, features] over the texts `vectors[inverse]`.

    `vectors` is [distinct tokens, embed], and its first row is the pad's: zeros. `inverse` is [batch, time].
    Each text is followed by a window of pads, and with `padded` the windows start before it too.
    """
    kernels = [weight.shape[2] for weight in weights]
    taps = torch.cat([weight.permute(2, 0, 1).flatten(0, 1) for weight in weights])  # [taps, embed]
    inverse = functional.pad(inverse, ((max(kernels) - 1) * padded, max(kernels)))
    maxima: Tensor = _ConvMaxPool.apply(vectors, taps, inverse, kernels)  # type: ignore[no-untyped-call]
    return maxima


class _ConvMaxPool(torch.autograd.Function):
    """A tap is one filter's weights at one offset. Taps are ordered by kernel, then offset, then filter."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, taps: Tensor, inverse: Tensor, kernels: list[int]) -> Tensor:
        batch, filters = len(inverse), len(taps) // sum(kernels)
        windows = inverse.unfold(1, max(kernels), 1)  # [batch, windows, widest]
        maxima, winners = [], []
        for kernel, own_taps in zip(kernels, torch.split(taps, [k * filters for k in kernels]), strict=True):
            offsets = torch.arange(kernel, device=inverse.device)
            table = (vectors @ own_taps.T).view(-1, filters)  # [distinct tokens * kernel, filters]
            rows = (windows[:, :, :kernel] * kernel + offsets).view(-1, kernel)
            scores = functional.embedding_bag(rows, table, mode="sum").view(batch, 1, -1, filters)
            # Pooling channels-last is vectorised, and `Tensor.max` is not.
            best, start = functional.max_pool2d_with_indices(scores.permute(0, 3, 1, 2), (1, scores.shape[2]))
            maxima.append(best.view(batch, filters))
            positions = start.view(batch, 1, filters) + offsets[:, None]
            winners.append(inverse.gather(1, positions.reshape(batch, -1)))
        ctx.save_for_backward(vectors, taps, torch.cat(winners, dim=1))
        ctx.kernels = kernels
        return torch.cat(maxima, dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        vectors, taps, winners = ctx.saved_tensors
        by_kernel = zip(gradient.T.chunk(len(ctx.kernels)), ctx.kernels, strict=True)
        by_tap = torch.cat([part for part, kernel in by_kernel for _ in range(kernel)]).flatten()  # [taps * batch]
        entries = by_tap.nonzero().flatten()  # Dropout and ReLU have zeroed most of them.
        tap, value = entries // len(gradient), by_tap.index_select(0, entries)
        token = winners.T.flatten().index_select(0, entries)
        # NumPy sorts small integers by radix, ten times as fast as torch.
        keys = token.cpu().numpy().astype(np.min_scalar_type(len(vectors)))
        order = torch.from_numpy(keys.argsort(kind="stable")).to(token.device)
        by_token = (token, tap.index_select(0, order), value.index_select(0, order))
        return (
            _sparse_product(*by_token, taps, len(vectors)),
            _sparse_product(tap, token, value, vectors, len(taps)),
            None,
            None,
        )


def _sparse_product(rows: Tensor, columns: Tensor, values: Tensor, dense: Tensor, height: int) -> Tensor:
    """A sparse matrix times a dense one. `columns` and `values` are in order of row."""
    starts = functional.pad(rows.bincount(minlength=height).cumsum(0), (1, -1))
    return functional.embedding_bag(columns, dense, starts, mode="sum", per_sample_weights=values)
