"""A network as it is served: simplified, and with table lookups in place of its first convolutions."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from textcnn_model.architecture.layers import Relu
from textcnn_model.architecture.stem import simplified, stem_of
from textcnn_model.architecture.tables import Sums, Table, plan_tables
from textcnn_model.network.conv_lookup import ByteLookup, ConvLookup, FloatLookup
from textcnn_model.network.module import Conv, Network, OverTime, Parallel, TextCNN


class LookupNetwork(Network):
    def __init__(self, original: TextCNN, *layers: nn.Module) -> None:
        super().__init__()
        self.layers, self.bag = nn.Sequential(*layers), original.bag
        self.output_activation = original.output_activation

    def forward(self, token_ids: Tensor) -> Tensor:
        logits: Tensor = self.layers(token_ids)
        return logits if self.bag is None else logits + self.bag(token_ids)


def simplified_network(network: TextCNN) -> TextCNN:
    with torch.device("meta"):
        simple = TextCNN(network.embedding.num_embeddings, simplified(network.architecture), len(network.output.bias))
    simple.load_state_dict(dict(zip(simple.state_dict(), network.state_dict().values(), strict=True)), assign=True)
    return simple


def with_float_lookups(network: TextCNN, tables: Sequence[Table]) -> LookupNetwork:
    network, embedding = simplified_network(network), FloatLookup.extended(network.embedding.weight.detach())
    return _with_lookups(network, tables, lambda table: FloatLookup(table, _convs_of(network, table), embedding))


def with_byte_lookups(network: TextCNN, sums: Sums) -> LookupNetwork:
    network, embedding = simplified_network(network), network.embedding.weight.detach()
    stem, tables = stem_of(network.architecture), plan_tables(network.architecture, "int8")
    if stem.rest != (Relu(),) or any(branch.edges != "full" for branch in stem.branches):

        def lookup_for(table: Table) -> ByteLookup:
            pooled = stem.branches[table.first_branch].keeps_best_window
            return ByteLookup(table, [_convs_of(network, table)], embedding, sums, pooled)

        return _with_lookups(network, tables, lookup_for)
    # The default network gets as few operators as it can, as each adds 4% to the time for one text.
    whole = Table(0, tuple(stem.convs), "full")
    lookup = ByteLookup(whole, [_convs_of(network, table) for table in tables], embedding, sums, pooled=True)
    return LookupNetwork(network, lookup, _MaxOfLevels(), _HeadOnLevels(network.output, lookup))


def _branches(network: TextCNN) -> list[list[nn.Module]]:
    first, taken = network.layers[0], len(network.layers) - len(stem_of(network.architecture).rest)
    return [list(each.children()) for each in first] if isinstance(first, Parallel) else [list(network.layers)[:taken]]


def _convs_of(network: TextCNN, table: Table) -> list[Conv]:
    return [conv for conv, *_ in _branches(network)[table.branches] if isinstance(conv, Conv)]


def _with_lookups(
    network: TextCNN, tables: Sequence[Table], lookup_for: Callable[[Table], ConvLookup]
) -> LookupNetwork:
    branches, stem = _branches(network), stem_of(network.architecture)
    stacks = [[network.embedding, _ChannelsFirst(), *branch] for branch in branches]
    for table in reversed(tables):
        lookup, after, kind = lookup_for(table), branches[table.first_branch][1:], stem.branches[table.first_branch]
        rescale = [_Rescale(lookup)] if isinstance(lookup, ByteLookup) else []
        if rescale and kind.keeps_best_window:
            stacks[table.branches] = [[lookup, _MaxOfLevels(), *rescale, *after[1:]]]
        elif kind.pool:  # Pooling here spares a transpose of the largest tensor.
            stacks[table.branches] = [[lookup, *rescale, OverTime(kind.pool, time_axis=1), *after[1:]]]
        else:
            stacks[table.branches] = [[lookup, *rescale, _ChannelsFirst(), *after]]
    rest = list(network.layers)[len(network.layers) - len(stem.rest) :]
    return LookupNetwork(network, Parallel(nn.Sequential(*each) for each in stacks), *rest, network.output)


class _ChannelsFirst(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.transpose(1, 2)


class _MaxOfLevels(nn.Module):
    def forward(self, levels: Tensor) -> Tensor:
        return levels.float().amax(dim=1)


class _Rescale(nn.Module):
    def __init__(self, lookup: ByteLookup) -> None:
        super().__init__()
        self.scale, self.shift = nn.Buffer(lookup.scale), nn.Buffer(lookup.shift)

    def forward(self, levels: Tensor) -> Tensor:
        return levels.float() * self.scale + self.shift


class _HeadOnLevels(nn.Module):
    """Rescaling, ReLU and the output layer, in two operators."""

    def __init__(self, output: nn.Linear, lookup: ByteLookup) -> None:
        super().__init__()
        weight = output.weight.detach()
        self.level_of_zero = nn.Buffer(-lookup.shift / lookup.scale)
        self.weight, self.bias = (
            nn.Buffer(weight * lookup.scale),
            nn.Buffer(output.bias.detach() + weight @ lookup.shift),
        )

    def forward(self, levels: Tensor) -> Tensor:
        return nn.functional.linear(levels.maximum(self.level_of_zero), self.weight, self.bias)
