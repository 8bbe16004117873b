"""The first convolutions as table lookups (the precomputation of Devlin et al., 2014).

They read only embedding rows, so what a token adds at offset j of a window, `E @ W[:, :, j].T`, can be
worked out ahead for the whole vocabulary. A window's score is then a sum of one table row per offset.

The embedding gains two rows: zeros, for a convolution's own padding, and an end that no window may touch.
It gains a column of ones, which puts the bias into the tables, and a column that marks the end row.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.ops import symbolic

from textcnn_model.architecture.front import front_of
from textcnn_model.architecture.tables import Table
from textcnn_model.training.network import Conv, OverTime, Parallel, TextCNN, pad_time

_NEVER_THE_MAXIMUM = -1e30


def with_lookups(network: TextCNN, tables: Sequence[Table]) -> nn.Sequential:
    """Token ids to logits, as `network` gives them. It must be simplified."""
    layers = list(network.layers)
    first, taken = layers[0], len(layers) - len(front_of(network.architecture).rest)
    branches = [list(each.children()) for each in first] if isinstance(first, Parallel) else [layers[:taken]]
    embedding = _extended(network.embedding.weight.detach())
    stacks = [[_Embed(network.embedding), *branch] for branch in branches]
    for table in reversed(tables):
        span = slice(table.first_branch, table.first_branch + len(table.convs))
        lookup = _Lookup(embedding, table, [conv for conv, *_ in branches[span] if isinstance(conv, Conv)])
        after = branches[table.first_branch][1:]
        if after and isinstance(after[0], OverTime):  # Spares a transpose of the largest tensor.
            stacks[span] = [[lookup, OverTime(after[0].layer, time_axis=1), *after[1:]]]
        else:
            stacks[span] = [[lookup, _ChannelsFirst(), *after]]
    return nn.Sequential(Parallel(nn.Sequential(*each) for each in stacks), *layers[taken:], network.output)


def end_id(vocabulary_size: int) -> int:
    return vocabulary_size + 1


class _Lookup(nn.Module):
    """Token ids [batch, time] to the scores [batch, windows, filters] of the convolutions that share a table."""

    def __init__(self, embedding: nn.Parameter, table: Table, convs: Sequence[Conv]) -> None:
        super().__init__()
        self.embedding = embedding
        self.projection = nn.Parameter(torch.cat([_projection(conv, table.kernel_size) for conv in convs], dim=2))
        self._table = table

    def forward(self, token_ids: Tensor) -> Tensor:
        _, kernel, filters = self.projection.shape
        # This product of constants stays in the file, which keeps it small; onnxruntime does it once, at load.
        # A token's rows lie side by side, which the cache likes. MatMul would need a Reshape, and so two copies.
        table = torch.einsum("ve,ekf->vkf", self.embedding, self.projection)
        tokens = self._windows(self._padded(token_ids))
        batch, _, windows, _ = tokens.shape
        offsets = torch.arange(kernel).view(kernel, 1, 1)
        offsets = _op("Expand", offsets, _op("Shape", tokens, shape=(4,)), shape=tokens.shape)
        rows = _op("GatherND", table, torch.cat([tokens, offsets], dim=3), shape=(batch, kernel, windows, filters))
        rows = _op("Reshape", rows, torch.tensor([0, kernel, -1]), shape=(batch, kernel, windows * filters))
        # onnxruntime sums rows faster as a product with ones than with Add or ReduceSum.
        sums = torch.ones(1, kernel) @ rows
        return _op("Reshape", sums, torch.tensor([0, -1, filters]), shape=(batch, windows, filters))

    def _padded(self, token_ids: Tensor) -> Tensor:
        table, zero, end = self._table, len(self.embedding) - 2, len(self.embedding) - 1
        if table.edges == "full":  # One window of zeros is as good as many.
            return pad_time(token_ids, table.kernel_size - 1, table.kernel_size, "zeros", zero)
        if table.edges == "none":  # Room for the narrowest kernel's last windows.
            narrowest = min(conv.kernel_size for conv in table.convs)
            return pad_time(token_ids, 0, table.kernel_size - narrowest, "zeros", end)
        [conv] = table.convs
        return pad_time(token_ids, *conv.margins, conv.padding_mode, zero)

    def _windows(self, padded: Tensor) -> Tensor:
        """The token at each offset of each window: [batch, kernel, windows, 1]."""
        conv = self._table.convs[0]
        padded = _op("Unsqueeze", padded, torch.tensor([1, 3]), shape=(padded.shape[0], 1, padded.shape[1], 1))
        starts = range(0, self._table.kernel_size * conv.dilation, conv.dilation)
        return torch.cat([padded[:, :, start : start - starts[-1] or None : conv.stride] for start in starts], dim=1)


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


def _op(name: str, *inputs: Tensor, shape: Sequence[int]) -> Tensor:
    """Exactly one ONNX operator. torch's own would export as several, and each costs 2% on a single text."""
    return symbolic(name, inputs, dtype=inputs[0].dtype, shape=shape)


def _extended(embedding: Tensor) -> nn.Parameter:
    extended = functional.pad(embedding, (0, 2, 0, 2))
    extended[:, -2] = 1
    extended[-1, -1] = 1
    return nn.Parameter(extended)


def _projection(conv: Conv, kernel: int) -> Tensor:
    """The weights for the extended embedding, as [embed, kernel, filters], filled out to `kernel` with zeros."""
    weight = conv.weight.detach()  # [filters, embed / groups, its own kernel]
    by_offset = [torch.block_diag(*each.chunk(conv.groups)) for each in weight.unbind(2)]  # type: ignore[no-untyped-call]
    projection = functional.pad(torch.stack(by_offset).permute(2, 0, 1), (0, 0, 0, 0, 0, 2))
    projection[-2, 0] = 0 if conv.bias is None else conv.bias.detach()
    projection[-1] = _NEVER_THE_MAXIMUM
    return functional.pad(projection, (0, 0, 0, kernel - weight.shape[2]))
