"""A logit as a sum. With max pooling and a linear head, each filter adds one term, from its winning window."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from textcnn_model.architecture.layers import Activation, Conv, Relu
from textcnn_model.architecture.stem import stem_of
from textcnn_model.bundle.config import Config
from textcnn_model.bundle.files import WEIGHTS_FILE, Bundle
from textcnn_model.bundle.migration import migrate_weights
from textcnn_model.runtime.tokenizer import TokenIds

Floats = NDArray[np.float32]

_NOWHERE = -1  # The position of a convolution's own zeros.


class Term(NamedTuple):
    positions: list[int]  # Of the winning window, in the padded text.
    weight: float


class _Branch(NamedTuple):
    conv: Conv
    taps: Floats  # [groups, embed / groups, kernel * filters / groups]
    bias: Floats
    activations: list[Activation]


def why_not_explainable(config: Config) -> str | None:
    if config.architecture is None:
        return "it is an imported ONNX graph"
    if reason := stem_of(config.architecture).why_not_additive():
        return reason
    return None if WEIGHTS_FILE in config.checksums else f"it was saved without {WEIGHTS_FILE}"


class Terms:
    """Works in NumPy on the saved weights, as a graph that told its winning windows would be a third slower."""

    def __init__(self, bundle: Bundle) -> None:
        assert bundle.config.architecture is not None
        weights = migrate_weights(safetensors.numpy.load(bundle.read(WEIGHTS_FILE)), bundle.config.format_version)
        self._embedding, self._head = weights["embedding.weight"], weights["output.weight"]
        self._bag = weights.get("bag.weight")
        self.bias: list[float] = weights["output.bias"].tolist()
        convs = [name.removesuffix("weight") for name, values in weights.items() if values.ndim == 3]
        convs.sort(key=lambda name: [int(part) for part in name.split(".") if part.isdigit()])
        stem = stem_of(bundle.config.architecture)
        self._branches = []
        for name, conv, branch in zip(convs, stem.convs, stem.branches, strict=True):
            grouped = weights[f"{name}weight"].reshape(conv.groups, conv.filters // conv.groups, -1, conv.kernel_size)
            bias = weights.get(f"{name}bias", np.zeros(conv.filters, dtype=np.float32))
            activations = [layer for layer in (*branch.rest, *stem.rest) if isinstance(layer, Activation)]
            taps = grouped.transpose(0, 2, 3, 1).reshape(conv.groups, grouped.shape[2], -1).copy()
            self._branches.append(_Branch(conv, taps, bias, activations))

    def of(self, padded_ids: TokenIds, column: int) -> list[Term]:
        """What each window adds to that column's logit, over all the filters that it won."""
        embedded = self._embedding[np.append(padded_ids, 0)]
        embedded[_NOWHERE] = 0
        terms: list[Term] = []
        first_filter = 0
        for branch in self._branches:
            windows = _windows(branch.conv, len(padded_ids))
            winners, features = _best(branch, embedded, windows)
            head = self._head[column, first_filter : first_filter + len(features)]
            first_filter += len(features)
            by_window = np.bincount(winners, weights=head * features)
            [won] = by_window.nonzero()
            terms += map(Term, windows[won].tolist(), by_window[won].tolist())
        if self._bag is not None:
            [positions] = padded_ids.nonzero()
            weights = self._bag[padded_ids[positions], column] / max(len(positions), 1) ** 0.5
            terms += map(Term, positions[:, None].tolist(), weights.tolist())
        return terms


@lru_cache(maxsize=256)
def _windows(conv: Conv, length: int) -> NDArray[np.int64]:
    """The position that each window reads at each offset: [windows, kernel]."""
    positions = np.arange(length)
    match conv.padding_mode:
        case "zeros":
            positions = np.pad(positions, conv.pads, constant_values=_NOWHERE)
        case "reflect":
            positions = np.pad(positions, conv.pads, "reflect")
        case _:
            positions = np.pad(positions, conv.pads, "edge" if conv.padding_mode == "replicate" else "wrap")
    return np.lib.stride_tricks.sliding_window_view(positions, conv.window)[:: conv.stride, :: conv.dilation]


def _best(branch: _Branch, embedded: Floats, windows: NDArray[np.int64]) -> tuple[NDArray[np.intp], Floats]:
    """Each filter's winning window, and the feature that it gives."""
    grouped = embedded.reshape(len(embedded), branch.conv.groups, -1).transpose(1, 0, 2)
    by_offset = (grouped @ branch.taps).reshape(*grouped.shape[:2], branch.conv.kernel_size, -1)
    scores = by_offset[:, windows, np.arange(branch.conv.kernel_size)].sum(
        axis=2
    )  # [groups, windows, filters / groups]
    features = scores.max(axis=1).ravel() + branch.bias
    for activation in branch.activations:
        features = np.maximum(features, 0) if isinstance(activation, Relu) else np.tanh(features)
    return scores.argmax(axis=1).ravel(), features
