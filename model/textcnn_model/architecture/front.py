"""A network's first layer, which decides how it can be looked up and how its texts can be padded."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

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


class Front(NamedTuple):
    branches: tuple[Branch, ...]  # Each reads the embedding.
    rest: tuple[Layer, ...]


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


def front_of(architecture: Architecture) -> Front:
    """The simplified network. A lone first convolution counts as a branch, with its pooling over time if any."""
    layers = simplified(architecture).layers
    match layers:
        case [Parallel(branches), *_]:
            return Front(branches, layers[1:])
        case [Conv() as conv, MaxOverTime() | MeanOverTime() as pool, *_]:
            return Front(((conv, pool),), layers[2:])
        case [Conv() as conv, *_]:
            return Front(((conv,),), layers[1:])
    return Front(((),), layers)


def max_pooled(branch: Branch) -> Conv | None:
    """The branch's convolution, if it reads every window and only the best one counts."""
    match branch:
        case [Conv(stride=1, padding_mode="zeros") as conv, MaxOverTime(top=1), *_]:
            return conv
    return None


def plain_edges(branch: Branch) -> Edges | None:
    """For a branch that is just an undilated convolution and a maximum: whether it has no padding, or a full window.

    Branches that agree on this can slide over a text together, whatever their widths.
    """
    conv = max_pooled(branch)
    if conv is None or len(branch) > 2 or conv.dilation > 1:
        return None
    if min(conv.margins) >= conv.window:
        return "full"
    return None if any(conv.margins) else "none"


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
