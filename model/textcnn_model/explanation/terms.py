"""A logit as a sum. With max pooling and a linear head, each filter adds one term, from its winning window."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from textcnn_model.architecture.layers import Activation, Conv, Relu
from textcnn_model.architecture.rounding import Floats, round_to_bytes, taps_of
from textcnn_model.architecture.stem import stem_of
from textcnn_model.bundle.files import WEIGHTS_FILE, Bundle
from textcnn_model.bundle.migration import migrate_weights
from textcnn_model.runtime.token_batch import TokenIds

NOWHERE = -1  # The position, and the token, of a convolution's own zeros.


class Terms(NamedTuple):
    """What the windows of one branch add to the logits of some texts."""

    positions: NDArray[np.int64]  # [kernel, windows], in the padded texts.
    weights: NDArray[np.float64]  # [texts, windows], over all the filters that a window won.


class _Branch(NamedTuple):
    conv: Conv
    rows: Callable[[int, TokenIds], NDArray[np.number]]  # What these tokens add to each filter, at that offset.
    scale: Floats | float
    shift: Floats
    activations: list[Activation]
    head: Floats  # [labels, filters]


class AdditiveNetwork:
    """Works in NumPy on the saved weights, rounded as the graph's are. A graph that gave its winners is slower."""

    def __init__(self, bundle: Bundle) -> None:
        config = bundle.config
        assert config.architecture is not None
        weights = migrate_weights(safetensors.numpy.load(bundle.read(WEIGHTS_FILE)), config.format_version)
        embedding, stem = weights.pop("embedding.weight"), stem_of(config.architecture)
        if not config.quantization:
            embedding = np.pad(embedding, ((0, 1), (0, 0)))
        self._bag = weights.get("bag.weight")
        self.bias: Floats = weights["output.bias"]
        convs = [name.removesuffix("weight") for name, values in weights.items() if values.ndim == 3]
        convs.sort(key=lambda name: [int(part) for part in name.split(".") if part.isdigit()])
        heads = np.hsplit(weights["output.weight"], np.cumsum([conv.filters for conv in stem.convs])[:-1])

        def branch_of(name: str, conv: Conv, activations: list[Activation], head: Floats) -> _Branch:
            taps = taps_of(weights[f"{name}weight"], conv.groups)
            bias = weights.get(f"{name}bias", np.zeros(conv.filters, np.float32))
            if not config.quantization:
                return _Branch(conv, _projector(embedding, taps), 1, bias, activations, head)
            levels, scale, shift = round_to_bytes(embedding, taps, bias, config.quantization.sums)
            return _Branch(conv, _fetcher(levels, config.quantization.sums == "int8"), scale, shift, activations, head)

        self._branches = [
            branch_of(name, conv, [each for each in (*branch.rest, *stem.rest) if isinstance(each, Activation)], head)
            for name, conv, branch, head in zip(convs, stem.convs, stem.branches, heads, strict=True)
        ]

    def terms(self, padded_ids: TokenIds, columns: NDArray[np.int64]) -> list[Terms]:
        """For each text, those of the logit in its column."""
        texts, width = padded_ids.shape
        with_nowhere = np.full((texts, width + 1), NOWHERE)
        with_nowhere[:, :-1] = padded_ids
        terms = [_terms_of(branch, with_nowhere, columns) for branch in self._branches]
        if self._bag is not None:
            real = padded_ids > 0
            weights = self._bag[padded_ids, columns[:, None]] * real / real.sum(axis=1, keepdims=True).clip(1) ** 0.5
            terms.append(Terms(np.arange(width)[None], weights))
        return terms


def _projector(embedding: Floats, taps: Floats) -> Callable[[int, TokenIds], NDArray[np.number]]:
    return lambda offset, ids: (embedding[ids.ravel()] @ taps[offset]).reshape(*ids.shape, -1)


def _fetcher(levels: NDArray[np.uint8], sums_fit: bool) -> Callable[[int, TokenIds], NDArray[np.number]]:
    return lambda offset, ids: levels[offset].take(ids, axis=0).astype(np.uint8 if sums_fit else np.int16, copy=False)


def _terms_of(branch: _Branch, token_ids: TokenIds, columns: NDArray[np.int64]) -> Terms:
    positions = _positions(branch.conv, token_ids.shape[1] - 1)
    texts, windows = len(token_ids), positions.shape[1]
    # [windows, texts, filters], so that each maximum runs over long rows.
    scores = reduce(np.add, (branch.rows(offset, token_ids.T[at]) for offset, at in enumerate(positions)))
    best = scores.max(axis=0)
    countdown = np.arange(windows - 1, -1, -1, dtype=np.min_scalar_type(windows))[:, None, None]
    from_the_end = ((scores == best) * countdown).max(axis=0)  # The first best window, ten times as fast as `argmax`.
    features = best * branch.scale + branch.shift
    for activation in branch.activations:
        features = np.maximum(features, 0) if isinstance(activation, Relu) else np.tanh(features)
    cells = np.arange(windows - 1, texts * windows, windows)[:, None] - from_the_end
    weights = np.bincount(cells.ravel(), (branch.head[columns] * features).ravel(), texts * windows)
    return Terms(positions, weights.astype(np.float64, copy=False).reshape(texts, windows))


@lru_cache(maxsize=256)
def _positions(conv: Conv, length: int) -> NDArray[np.int64]:
    """The position that each offset reads in each window: [kernel, windows]."""
    positions = np.arange(length)
    match conv.padding_mode:
        case "zeros":
            positions = np.pad(positions, conv.pads, constant_values=NOWHERE)
        case "reflect":
            positions = np.pad(positions, conv.pads, "reflect")
        case _:
            positions = np.pad(positions, conv.pads, "edge" if conv.padding_mode == "replicate" else "wrap")
    return np.lib.stride_tricks.sliding_window_view(positions, conv.window)[:: conv.stride, :: conv.dilation].T
