"""The first convolutions as table lookups (the precomputation of Devlin et al., 2014).

They read only embedding rows, so what a token adds at offset j of a window, `E @ W[:, :, j].T`, can be
worked out ahead for the whole vocabulary. A window's score is then a sum of one table row per offset.

The embedding gains two rows: zeros, for a convolution's own padding, and an end that no window may touch.
It gains a column of ones, which puts the bias into the tables, and a column that marks the end row.
"""

from collections.abc import Callable, Sequence

import onnx_ir
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.ops import symbolic

from textcnn_model.architecture.front import front_of
from textcnn_model.architecture.tables import Table
from textcnn_model.training.network import Conv, OverTime, Parallel, TextCNN, pad_time

_NEVER_THE_MAXIMUM = -1e30


def with_lookups(
    network: TextCNN, tables: Sequence[Table], kind: Callable[[nn.Parameter, Table, Tensor], "Lookup"]
) -> nn.Sequential:
    """Token ids to logits, as `network` gives them. It must be simplified."""
    layers = list(network.layers)
    first, taken = layers[0], len(layers) - len(front_of(network.architecture).rest)
    branches = [list(each.children()) for each in first] if isinstance(first, Parallel) else [layers[:taken]]
    embedding = _extended(network.embedding.weight.detach())
    stacks = [[_Embed(network.embedding), *branch] for branch in branches]
    for table in reversed(tables):
        span = slice(table.first_branch, table.first_branch + len(table.convs))
        projections = [_projection(conv, table.kernel_size) for conv, *_ in branches[span] if isinstance(conv, Conv)]
        lookup = kind(embedding, table, torch.cat(projections, dim=2))
        after = branches[table.first_branch][1:]
        if after and isinstance(after[0], OverTime):  # Spares a transpose of the largest tensor.
            pool, one_a_filter = OverTime(after[0].layer, time_axis=1), getattr(after[0].layer, "top", 1) == 1
            pooled = [pool, *lookup.rescaling()] if one_a_filter else [*lookup.rescaling(), pool]
            stacks[span] = [[lookup, *pooled, *after[1:]]]
        else:
            stacks[span] = [[lookup, *lookup.rescaling(), _ChannelsFirst(), *after]]
    return nn.Sequential(Parallel(nn.Sequential(*each) for each in stacks), *layers[taken:], network.output)


def reshape_tables_in_place(graph: onnx_ir.Graph) -> None:
    """onnxruntime would reshape each table as it loads, with two more copies of it in memory.

    A shape that seems to depend on the input puts that off until a call, where it is only a view. This comes after
    the exporter, which sees through it.
    """
    for node in list(graph):
        product = node.inputs[0].producer() if node.op_type == "Reshape" and node.inputs[0] else None
        if product and product.op_type == "MatMul" and all(each and each.is_initializer() for each in product.inputs):
            always = onnx_ir.node("Constant", [], {"value": onnx_ir.tensor([True, True])})
            never = onnx_ir.node("Shape", graph.inputs)
            shape = onnx_ir.node("Where", [*always.outputs, node.inputs[1], *never.outputs])
            graph.insert_before(node, [always, never, shape])
            node.replace_input_with(1, shape.outputs[0])


def end_id(vocabulary_size: int) -> int:
    return vocabulary_size + 1


class Lookup(nn.Module):
    """Token ids [batch, time] to the scores [batch, windows, filters] of the convolutions that share a table."""

    def __init__(self, embedding: nn.Parameter, table: Table) -> None:
        super().__init__()
        self.table, self._zero, self._end = table, len(embedding) - 2, len(embedding) - 1

    def rescaling(self) -> list[nn.Module]:
        """What is still to be done to each score. It keeps their order, so it can wait until after a maximum."""
        return []

    def padded(self, token_ids: Tensor) -> Tensor:
        table = self.table
        if table.edges == "full":  # One window of zeros is as good as many.
            return pad_time(token_ids, table.kernel_size - 1, table.kernel_size, "zeros", self._zero)
        if table.edges == "none":  # Room for the narrowest kernel's last windows.
            narrowest = min(conv.kernel_size for conv in table.convs)
            return pad_time(token_ids, 0, table.kernel_size - narrowest, "zeros", self._end)
        [conv] = table.convs
        return pad_time(token_ids, *conv.margins, conv.padding_mode, self._zero)

    def offsets(self) -> list[slice]:
        """For each offset, the places in a padded text that the windows have there."""
        conv = self.table.convs[0]
        starts = range(0, self.table.kernel_size * conv.dilation, conv.dilation)
        return [slice(start, start - starts[-1] or None, conv.stride) for start in starts]


class FloatLookup(Lookup):
    def __init__(self, embedding: nn.Parameter, table: Table, projection: Tensor) -> None:
        super().__init__(embedding, table)
        self.embedding, self.projection = embedding, nn.Parameter(projection.flatten(1))

    def forward(self, token_ids: Tensor) -> Tensor:
        kernel = self.table.kernel_size
        filters = self.projection.shape[1] // kernel
        # This product of constants stays in the file, which keeps it small; onnxruntime does it once, at load.
        # A token's rows lie side by side, which the cache likes.
        table = (self.embedding @ self.projection).view(-1, filters)
        first_rows = (self.padded(token_ids) * kernel).unsqueeze(1)
        indices = torch.cat([first_rows[:, :, each] for each in self.offsets()], dim=1) + torch.arange(kernel)[:, None]
        batch, _, windows = indices.shape
        rows = onnx_op("Gather", table, indices, shape=(batch, kernel, windows, filters), dtype=table.dtype)
        # onnxruntime sums rows faster as a product with ones than with Add or ReduceSum.
        sums = torch.ones(1, kernel) @ _reshaped(rows, (0, kernel, -1), (batch, kernel, windows * filters))
        return _reshaped(sums, (0, -1, filters), (batch, windows, filters))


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


def onnx_op(name: str, *inputs: Tensor, shape: Sequence[int], dtype: torch.dtype = torch.int64) -> Tensor:
    """Exactly one ONNX operator. torch's own would export as several, and each costs 2% on a single text."""
    return symbolic(name, inputs, dtype=dtype, shape=shape)


def _reshaped(values: Tensor, pattern: Sequence[int], shape: Sequence[int]) -> Tensor:
    """In `pattern`, 0 keeps a size and -1 takes the rest, so the graph need not work the shape out."""
    return onnx_op("Reshape", values, torch.tensor(pattern), shape=shape, dtype=values.dtype)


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
