"""The first convolutions as table lookups (the precomputation of Devlin et al., 2014).

They read only embedding rows, so what a token adds at offset j of a window, `E @ W[:, :, j].T`, can be
worked out ahead for the whole vocabulary. A window's score is then a sum of one table row per offset.

The embedding gains two rows: zeros, for a convolution's own padding, and an end row for filling out a batch. The end
row has a very negative score, so max pooling ignores any window that contains it.
It gains a column of ones, which puts the bias into the tables, and a column that marks the end row.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from textcnn_export.conv_lookup import ConvLookup
from textcnn_model.architecture.stem import stem_of
from textcnn_model.architecture.tables import Table
from textcnn_model.network.module import Conv, OverTime, Parallel, TextCNN

_NEVER_THE_MAXIMUM = -1e30


def with_lookups(
    network: TextCNN, tables: Sequence[Table], kind: Callable[[nn.Parameter, Table, Tensor], ConvLookup]
) -> nn.Module:
    """Token ids to logits, as `network` gives them. It must be simplified."""
    layers, stem = list(network.layers), stem_of(network.architecture)
    first, taken = layers[0], len(layers) - len(stem.rest)
    branches = [list(each.children()) for each in first] if isinstance(first, Parallel) else [layers[:taken]]
    embedding = _extended(network.embedding.weight.detach())
    stacks = [[_Embed(network.embedding), *branch] for branch in branches]
    for table in reversed(tables):
        span = slice(table.first_branch, table.first_branch + len(table.convs))
        projections = [_projection(conv, table.kernel_size) for conv, *_ in branches[span] if isinstance(conv, Conv)]
        lookup = kind(embedding, table, torch.cat(projections, dim=2))
        after, recognised = branches[table.first_branch][1:], stem.branches[table.first_branch]
        if recognised.pool:  # Pooling here spares a transpose of the largest tensor.
            pool, rescaling = OverTime(recognised.pool, time_axis=1), lookup.rescaling()
            one_value_a_filter = getattr(recognised.pool, "top", 1) == 1
            stacks[span] = [[lookup, *([pool, *rescaling] if one_value_a_filter else [*rescaling, pool]), *after[1:]]]
        else:
            stacks[span] = [[lookup, *lookup.rescaling(), _ChannelsFirst(), *after]]
    logits = nn.Sequential(Parallel(nn.Sequential(*each) for each in stacks), *layers[taken:], network.output)
    return logits if network.bag is None else _Sum([logits, network.bag])


def end_id(vocabulary_size: int) -> int:
    return vocabulary_size + 1


class FloatLookup(ConvLookup):
    def __init__(self, embedding: nn.Parameter, table: Table, projection: Tensor) -> None:
        super().__init__(table, projection.shape[2], zero=len(embedding) - 2, end=len(embedding) - 1)
        self.embedding, self.projection = embedding, nn.Parameter(projection.flatten(1))

    def rows(self) -> Tensor:
        """This product of constants stays in the file, which keeps it small; onnxruntime does it once, at load."""
        return self.embedding @ self.projection

    def add_up(self, blocks: Tensor) -> Tensor:
        """onnxruntime does it faster as a product with ones than with Add or ReduceSum."""
        return torch.ones(1, blocks.shape[1]) @ blocks


class _Sum(nn.ModuleList):
    def forward(self, token_ids: Tensor) -> Tensor:
        first, second = (module(token_ids) for module in self)
        return torch.add(first, second)


class _Embed(nn.Module):
    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        self.embedding = embedding

    def forward(self, token_ids: Tensor) -> Tensor:
        embedded: Tensor = self.embedding(token_ids)
        return embedded.transpose(1, 2)


class _ChannelsFirst(nn.Module):
    def forward(self, scores: Tensor) -> Tensor:
        return scores.transpose(1, 2)


def _extended(embedding: Tensor) -> nn.Parameter:
    extended = functional.pad(embedding, (0, 2, 0, 2))
    extended[:, -2] = 1
    extended[-1, -1] = 1
    return nn.Parameter(extended)


def _projection(conv: Conv, kernel: int) -> Tensor:
    """The weights for the extended embedding: [embed, kernel, filters], filled out with zeros, last offset first."""
    weight = conv.weight.detach()  # [filters, embed / groups, its own kernel]
    by_offset = [torch.block_diag(*each.chunk(conv.groups)) for each in weight.unbind(2)]  # type: ignore[no-untyped-call]
    projection = functional.pad(torch.stack(by_offset).permute(2, 0, 1), (0, 0, 0, 0, 0, 2))
    projection[-2, 0] = 0 if conv.bias is None else conv.bias.detach()
    projection[-1] = _NEVER_THE_MAXIMUM
    return functional.pad(projection, (0, 0, 0, kernel - weight.shape[2])).flip(1)
