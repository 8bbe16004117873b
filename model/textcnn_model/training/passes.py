"""A training batch's way through a network.

A batch arrives as its distinct tokens' `vectors` [tokens, embed], the pad's zeros first, and as `inverse`
indices [batch, time] into them, as `unique` returns. `lengths` says how much of each row is that text
with its own padding.
"""

from itertools import groupby
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.stem import stem_of
from textcnn_model.network.module import Conv, OverTime, TextCNN
from textcnn_model.training.fused import conv_max_pool


class Pass(Protocol):
    def __call__(self, vectors: Tensor, inverse: Tensor, lengths: list[int]) -> Tensor:
        """The logits [batch, classes]."""


def pass_for(network: TextCNN, padding: Padding) -> Pass:
    return _FusedPass(network) if stem_of(network.architecture).can_fuse else _LayerPass(network, padding)


class _LayerPass:
    def __init__(self, network: TextCNN, padding: Padding) -> None:
        self._network = network
        self._one_call = padding.invariant

    def __call__(self, vectors: Tensor, inverse: Tensor, lengths: list[int]) -> Tensor:
        embedded = functional.embedding(inverse, vectors).transpose(1, 2)
        # Batches come sorted by length, so there are few runs.
        runs = [(length, len(list(run))) for length, run in groupby(lengths)]
        runs = [(inverse.shape[1], len(inverse))] if self._one_call else runs
        parts = zip(torch.split(embedded, [count for _, count in runs]), runs, strict=True)
        features = torch.cat([self._network.layers(part[:, :, :length]) for part, (length, _) in parts])
        logits: Tensor = self._network.output(features)
        return logits


class _FusedPass:
    """The same values and gradients, several times faster."""

    def __init__(self, network: TextCNN) -> None:
        first, *rest = network.layers
        branch = next(first.children())
        self._convs = [module for module in first.modules() if isinstance(module, Conv)]
        activations = [module for module in branch.children() if not isinstance(module, Conv | OverTime)]
        self._rest = nn.Sequential(*activations, *rest, network.output)

    def __call__(self, vectors: Tensor, inverse: Tensor, lengths: list[int]) -> Tensor:
        weights: list[Tensor] = [conv.weight for conv in self._convs]
        values = conv_max_pool(vectors, inverse, weights, padded=self._convs[0].layer.pads[0] > 0)
        values = values + torch.cat([conv.bias for conv in self._convs if conv.bias is not None])
        logits: Tensor = self._rest(values)
        return logits
