"""A network's stem: the branches that read the embedding. This is the one place that recognises their kinds.

Padding, lookup tables, the fast training pass and explanations all ask here what they can do with a network.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from textcnn_model.architecture.layers import (
    Activation,
    Architecture,
    Branch,
    Conv,
    Dropout,
    Layer,
    MaxOverTime,
    MaxPool,
    MeanOverTime,
    Parallel,
    Relu,
    Tanh,
)

AnyLayer = TypeVar("AnyLayer", bound=Layer)
Edges = Literal["none", "full"]


class StemBranch(NamedTuple):
    conv: Conv | None  # Its first layer, if that is a convolution.
    pool: MaxOverTime | MeanOverTime | None  # The pooling over time that comes straight after that.
    rest: Branch

    @property
    def keeps_best_window(self) -> bool:
        """Whether each filter's output comes from one window."""
        return self.pool == MaxOverTime(top=1)

    @property
    def is_padding_invariant(self) -> bool:
        """Whether, once a text ends in a full window of pads, more pads change nothing."""
        return bool(self.conv and self.keeps_best_window and (self.conv.stride, self.conv.padding_mode) == (1, "zeros"))

    @property
    def edges(self) -> Edges | None:
        """For just an undilated convolution and a maximum: whether it is padded by nothing, or by a full window.

        Branches that agree on this can slide over a text together, whatever their widths.
        """
        if not (self.conv and self.is_padding_invariant) or self.rest or self.conv.dilation > 1:
            return None
        if min(self.conv.pads) >= self.conv.window:
            return "full"
        return None if any(self.conv.pads) else "none"


class Stem(NamedTuple):
    branches: tuple[StemBranch, ...]
    rest: tuple[Layer, ...]  # The layers after the branches are joined.
    can_fuse: bool  # Whether it is Kim's: convolutions that differ only in width, each with its maximum.

    @property
    def convs(self) -> list[Conv]:
        return [branch.conv for branch in self.branches if branch.conv]

    @property
    def is_padding_invariant(self) -> bool:
        return all(branch.is_padding_invariant for branch in self.branches)

    def why_not_additive(self) -> str | None:
        """In an additive network, a logit is a sum with one term from each filter's best window."""
        if not all(branch.keeps_best_window for branch in self.branches):
            return "its network is not one convolution and a maximum over time"
        later = [*self.rest, *(layer for branch in self.branches for layer in branch.rest)]
        if not all(isinstance(layer, Activation) for layer in later):
            return "its network has hidden dense layers, which mix the filters"
        return None


def stem_of(architecture: Architecture) -> Stem:
    """Of the simplified network. A lone first convolution counts as a branch."""
    layers = simplified(architecture).layers
    if isinstance(layers[0], Parallel):
        branches = tuple(map(_branch, layers[0].branches))
        return Stem(branches, layers[1:], _can_fuse(architecture, branches))
    conv, pool, _ = _branch(layers)
    return Stem((StemBranch(conv, pool, ()),), layers[bool(conv) + bool(pool) :], can_fuse=False)


def simplified(architecture: Architecture) -> Architecture:
    """The same function of the same parameters, in the same order, with less work. For inference only."""
    layers: list[Layer] = []
    for layer in architecture.layers:
        if not isinstance(layer, Parallel):
            layers.append(layer)
            continue
        branches = [_simplified(branch) for branch in layer.branches]
        shared: list[Layer] = []
        while {branch[-1:] for branch in branches} in ({(Relu(),)}, {(Tanh(),)}):
            shared.insert(0, branches[0][-1])
            branches = [branch[:-1] for branch in branches]
        layers += [Parallel(tuple(branches)), *shared]
    return msgspec.structs.replace(architecture, layers=_simplified(layers))


def _branch(layers: Sequence[Any]) -> StemBranch:
    match layers:
        case [Conv() as conv, MaxOverTime() | MeanOverTime() as pool, *rest]:
            return StemBranch(conv, pool, tuple(rest))
        case [Conv() as conv, *rest]:
            return StemBranch(conv, None, tuple(rest))
    return StemBranch(None, None, tuple(layers))


def _can_fuse(architecture: Architecture, branches: Sequence[StemBranch]) -> bool:
    first = architecture.layers[0]
    if architecture.length or not isinstance(first, Parallel):
        return False
    if any(isinstance(layer, Dropout) for branch in first.branches for layer in branch):
        return False
    if {branch.edges for branch in branches} not in ({"none"}, {"full"}):
        return False
    convs = [branch.conv for branch in branches if branch.conv]
    return all((conv.filters, conv.groups, conv.bias) == (convs[0].filters, 1, True) for conv in convs)


def _simplified(layers: Sequence[AnyLayer]) -> tuple[AnyLayer, ...]:
    """No dropout, and each maximum ahead of the activations before it, which never change an order."""
    kept: list[AnyLayer] = []
    for layer in layers:
        if isinstance(layer, Dropout):
            continue
        place = len(kept)
        while isinstance(layer, MaxPool | MaxOverTime) and place and isinstance(kept[place - 1], Activation):
            place -= 1
        kept.insert(place, layer)
    return tuple(kept)
