"""A checkpoint as our own network, which then exports like one that we trained."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Literal, get_args

import msgspec
import torch
from torch import Tensor
from torch.nn import functional

from textcnn_export.bundling import write_bundle
from textcnn_export.importing.mapping import Affine, Parts, map_tensors
from textcnn_export.importing.settings import CONV_PADDINGS, NO_TOKEN, Activation, ImportOptions, Pooling
from textcnn_export.importing.source import Change, Network
from textcnn_export.importing.tensors import read_tensors
from textcnn_export.importing.tokenizing import Tokenizing
from textcnn_model.architecture import layers as spec
from textcnn_model.architecture.padding import padding_as_trained
from textcnn_model.architecture.shapes import check
from textcnn_model.bundle.config import Config, Graph
from textcnn_model.bundle.files import Destination
from textcnn_model.errors import ForeignModelError
from textcnn_model.network.model import Model
from textcnn_model.network.module import TextCNN

_MAX_TO_REORDER = 4
_ACTIVATIONS: dict[Activation, spec.Branch] = {"relu": (spec.Relu(),), "tanh": (spec.Tanh(),), "none": ()}


class Checkpoint:
    def __init__(self, path: Path, classes: int, will_be_verified: bool) -> None:
        self._tensors = read_tensors(path)
        self._classes = classes
        self._will_be_verified = will_be_verified

    def network(self, settings: ImportOptions, tokenizing: Tokenizing) -> Network:
        network = self._text_cnn(settings, tokenizing)
        padding = padding_as_trained(network.architecture)
        padding = msgspec.structs.replace(padding, pad_id=tokenizing.pad_id, side=settings.padding_side)
        return Network(network.probabilities, padding, network.architecture)

    def alternatives(self, settings: ImportOptions, tokenizing: Tokenizing) -> Iterator[Change]:
        yield from ({"outputs": each} for each in ("logits", "multi-label-logits"))
        yield from ({"activation": each} for each in get_args(Activation))
        yield from ({"pooling": each} for each in get_args(Pooling))
        yield from ({"conv_padding": each} for each in (*CONV_PADDINGS, "1", "2"))
        parts = self._parts(settings, tokenizing)
        yield from ({"embedding": order} for order in permutations(parts.table_names[:_MAX_TO_REORDER]))
        yield from ({"embedding": (name,)} for name, each in self._tensors.by_name.items() if each.dim() == 2)
        if len(parts.convs) <= _MAX_TO_REORDER:
            yield from ({"convolutions": order} for order in permutations(conv.name for conv in parts.convs))

    def write(
        self, settings: ImportOptions, tokenizing: Tokenizing, config: Config, destination: Destination, graph: Graph
    ) -> None:
        model = Model(self._text_cnn(settings, tokenizing), tokenizing.tokenizer.to_str(), config)
        write_bundle(model, destination, graph)

    def _parts(self, settings: ImportOptions, tokenizing: Tokenizing) -> Parts:
        names = (settings.embedding, settings.convolutions)
        return map_tensors(self._tensors, tokenizing.size, self._classes, *names, may_guess=self._will_be_verified)

    def _text_cnn(self, settings: ImportOptions, tokenizing: Tokenizing) -> TextCNN:
        if settings.outputs in ("probabilities", "multi-label-probabilities"):
            raise ForeignModelError("a checkpoint's head gives logits; --outputs can be logits or multi-label-logits")
        parts = self._parts(settings, tokenizing)
        architecture = _architecture(parts, settings)
        check(architecture)
        weights = [self._embedding(parts, settings, tokenizing)]
        weights += [each for conv in parts.convs for each in (conv.weight, conv.bias) if each is not None]
        weights += [each for dense in parts.head[:-1] for each in _with_bias(dense)]
        weights += _output(parts.head[-1], settings)
        with torch.device("meta"):
            network = TextCNN(len(weights[0]), architecture, self._classes)
        named = {name: each.contiguous() for name, each in zip(network.state_dict(), weights, strict=True)}
        network.load_state_dict(named, assign=True)
        return network.eval()

    def _embedding(self, parts: Parts, settings: ImportOptions, tokenizing: Tokenizing) -> Tensor:
        table = parts.embedding
        rows = f"{parts.table_names[0]!r} has {len(table):,} rows"
        ids = [each for each in (settings.pad_token, settings.unk_token) if isinstance(each, int)]
        if max(ids, default=0) >= len(table):
            raise ForeignModelError(f"{rows}, so there is no id {max(ids):,}; check --pad-id and --unk-id")
        needed = max([tokenizing.size, *(each + 1 for each in ids)])
        # A few entries too few usually means that the special tokens are missing, and so that every id is off.
        if needed > len(table) or (needed < len(table) and not self._will_be_verified):
            otherwise = ", or --reference to show that this one fits" if needed < len(table) else ""
            raise ForeignModelError(
                f"the vocabulary has {tokenizing.size:,} ids, and {rows}; "
                f"give the vocabulary that it was trained with, special tokens and all{otherwise}"
            )
        if settings.pad_token == NO_TOKEN:  # It gets a row of zeros.
            return functional.pad(table[: tokenizing.size], (0, 0, 0, 1))
        return table


def _architecture(parts: Parts, settings: ImportOptions) -> spec.Architecture:
    if parts.top > 1 and settings.pooling != "max":
        raise ForeignModelError(f"the head reads {parts.top} values of each filter, which needs --pooling max")
    activation = _ACTIVATIONS[settings.activation]
    after: dict[Pooling, list[spec.BranchLayer]] = {
        "max": [*activation, spec.MaxOverTime(parts.top)],
        "mean": [*activation, spec.MeanOverTime()],
        "mean-then-activation": [spec.MeanOverTime(), *activation],
    }
    branches = tuple((_conv(conv, settings.conv_padding), *after[settings.pooling]) for conv in parts.convs)
    hidden: list[spec.Layer] = []
    for dense in parts.head[:-1]:
        hidden += [spec.Dense(len(dense.weight)), spec.Relu()]
    layers = (spec.Parallel(branches), *hidden)
    return spec.Architecture(parts.embedding.shape[1], layers, settings.length, multi_label=settings.multi_label)


def _conv(conv: Affine, conv_padding: str) -> spec.Conv:
    filters, _, kernel = conv.weight.shape
    named: dict[str, int | Literal["same"]] = {"valid": 0, "same": "same", "full": kernel - 1}
    padding = named[conv_padding] if conv_padding in named else int(conv_padding)
    return spec.Conv(filters, kernel, padding=padding, bias=conv.bias is not None)


def _with_bias(dense: Affine) -> list[Tensor]:
    return [dense.weight, torch.zeros(len(dense.weight)) if dense.bias is None else dense.bias]


def _output(dense: Affine, settings: ImportOptions) -> list[Tensor]:
    if len(dense.weight) > 1:
        return _with_bias(dense)
    if settings.multi_label:
        raise ForeignModelError(f"{dense.name!r} has one output, so the model is not multi-label; check --outputs")
    # A softmax over [0, x] gives the sigmoid of x to the second label.
    return [torch.cat([torch.zeros_like(each), each]) for each in _with_bias(dense)]
