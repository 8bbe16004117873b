"""What shape each layer gives, and whether a network is possible at all."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textcnn_model.architecture.layers import (
    Architecture,
    Conv,
    Dense,
    Flatten,
    Layer,
    LocalPool,
    MaxOverTime,
    MeanOverTime,
    Parallel,
)
from textcnn_model.errors import NetworkError

MAX_INPUT_LENGTH = 2**20
_MAX_PARAMETERS = 2**28  # An ONNX file holds 2 GB, and the embedding needs room too.
_MAX_LENGTHS_TO_TRY = 4096


class Shape(NamedTuple):
    """One text's values: channels over time or, once time is gone, features."""

    channels: int
    length: int | None = None

    def __str__(self) -> str:
        return f"{self.channels:,}" if self.length is None else f"{self.channels:,} x {self.length:,}"


class Step(NamedTuple):
    place: tuple[int, ...]  # (layer,) or (layer, branch, layer in the branch), counted from 1
    layer: Layer
    input: Shape
    output: Shape

    @property
    def parameters(self) -> int:
        match self.layer:
            case Conv() as conv:
                return conv.filters * (self.input.channels // conv.groups * conv.kernel_size + conv.bias)
            case Dense(units):
                return units * (self.input.channels + 1)
        return 0


class _TooShortError(NetworkError):
    """A longer input would get further."""


def trace(architecture: Architecture, tokens: int) -> list[Step]:
    """Every layer, in order, for an input of this length. A parallel layer comes after its branches."""
    steps: list[Step] = []
    shape = _through(architecture.layers, Shape(architecture.embedding_dim, tokens), (), steps)
    if shape.length is not None:
        last = _name(steps[-1].place, steps[-1].layer) if steps else "the embedding"
        raise NetworkError(f"{last} gives {shape}, not features; add max_over_time, mean_over_time or flatten")
    return steps


def shortest_input(architecture: Architecture) -> int:
    def is_long_enough(tokens: int) -> bool:
        try:
            trace(architecture, tokens)
        except NetworkError as error:
            return not isinstance(error, _TooShortError)
        return True

    return bisect_left(range(MAX_INPUT_LENGTH), True, lo=1, key=is_long_enough)


def check(architecture: Architecture) -> None:
    """Refuse a network that would fail on some text."""
    shortest = architecture.length or shortest_input(architecture)
    steps = trace(architecture, shortest)
    largest = max(steps, key=lambda step: step.parameters)
    if sum(step.parameters for step in steps) > _MAX_PARAMETERS:
        raise NetworkError(
            f"{_name(largest.place, largest.layer)} has {largest.parameters:,} parameters, "
            f"and a network can have {_MAX_PARAMETERS:,} in all"
        )
    if architecture.length is not None:
        return
    for step in steps:
        if isinstance(step.layer, Flatten):
            raise NetworkError(f"{_name(step.place, step.layer)} needs every text to be as long; set `length`")
    # Strided branches may be equally long for some inputs and not for others.
    period = math.prod(_stride(step.layer) for step in steps)
    for extra in range(min(period, _MAX_LENGTHS_TO_TRY)):
        trace(architecture, shortest + extra + 1)


def _through(layers: Sequence[Layer], shape: Shape, within: tuple[int, ...], steps: list[Step]) -> Shape:
    for number, layer in enumerate(layers, start=1):
        place = (*within, number)
        ends = [_through(branch, shape, (*place, index), steps) for index, branch in _branches(layer)]
        try:
            output = _joined(ends) if ends else _output(layer, shape)
        except NetworkError as error:
            raise type(error)(f"{_name(place, layer)} {error}") from None
        steps.append(Step(place, layer, shape, output))
        shape = output
    return shape


def _output(layer: Layer, shape: Shape) -> Shape:
    channels, length = shape
    if isinstance(layer, Dense):
        if length is not None:
            raise NetworkError(f"gets {shape}, not features; put max_over_time, mean_over_time or flatten before it")
        return Shape(layer.units)
    if not isinstance(layer, Conv | LocalPool | MaxOverTime | MeanOverTime | Flatten):
        return shape
    if length is None:
        raise NetworkError("works along a text, but an earlier layer has already reduced that to features")
    match layer:
        case Conv():
            _check_conv(layer, channels, length)
            return Shape(layer.filters, _windows(length, layer.window, sum(layer.pads), layer.stride))
        case LocalPool():
            if layer.padding > layer.kernel_size // 2:
                raise NetworkError("can be padded by half its kernel_size at most")
            return Shape(channels, _windows(length, layer.kernel_size, 2 * layer.padding, _stride(layer)))
        case MaxOverTime(top):
            _need(top, length)
            return Shape(channels * top)
    return Shape(channels * length if isinstance(layer, Flatten) else channels)


def _check_conv(conv: Conv, channels: int, length: int) -> None:
    if channels % conv.groups or conv.filters % conv.groups:
        raise NetworkError(f"needs groups that divide both its {channels} input channels and its filters")
    if conv.padding == "same" and conv.stride > 1:
        raise NetworkError("cannot keep the same length with a stride; give padding as a number")
    if conv.padding_mode in ("reflect", "circular"):  # They copy from the text, and only once over.
        _need(max(conv.pads) + (conv.padding_mode == "reflect"), length)


def _windows(length: int, window: int, padding: int, stride: int) -> int:
    _need(window - padding, length)
    return (length + padding - window) // stride + 1


def _need(least: int, length: int) -> None:
    if length < least:
        raise _TooShortError(f"needs a length of {least:,} or more, and gets {length:,}")


def _joined(ends: Sequence[Shape]) -> Shape:
    if len({end.length for end in ends}) > 1:
        raise NetworkError(
            f"cannot join branches that give {' and '.join(map(str, ends))}; "
            "pad them to equal lengths, with equal strides, or end each with max_over_time"
        )
    return Shape(sum(end.channels for end in ends), ends[0].length)


def _branches(layer: Layer) -> Iterator[tuple[int, Sequence[Layer]]]:
    return enumerate(layer.branches if isinstance(layer, Parallel) else (), start=1)


def _stride(layer: Layer) -> int:
    if isinstance(layer, LocalPool):
        return layer.stride or layer.kernel_size
    return layer.stride if isinstance(layer, Conv) else 1


def _name(place: tuple[int, ...], layer: Layer) -> str:
    return f"layer {'.'.join(map(str, place))} ({layer})"
