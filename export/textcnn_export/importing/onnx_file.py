"""Any ONNX classifier that takes token ids."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import onnxruntime

from textcnn_export.importing.probing import probe
from textcnn_export.importing.settings import NO_TOKEN, Outputs, Settings
from textcnn_export.importing.source import Change, Network
from textcnn_export.importing.tokenizing import Tokenizing
from textcnn_export.importing.wrapping import ForeignGraph, Squash
from textcnn_model.architecture.padding import Padding
from textcnn_model.bundle import GRAPH_FILE, TOKENIZER_FILE, Destination
from textcnn_model.config import Config, Graph
from textcnn_model.errors import ForeignModelError
from textcnn_model.session import Session
from textcnn_model.training.recipe import Recipe

_FATAL_ONLY = 4


class OnnxFile:
    def __init__(self, path: Path, classes: int, settings: Settings, tokenizing: Tokenizing) -> None:
        if settings.pad_token == NO_TOKEN:
            raise ForeignModelError("an ONNX graph needs a pad from its own vocabulary; give --pad-token or --pad-id")
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)  # Probes fail on purpose.
        self._graph = ForeignGraph(path, settings.output_name, dict(settings.constant_inputs))
        max_tokens = settings.max_tokens or Recipe.max_tokens
        self._habits = probe(self._graph, tokenizing, classes, settings.length, max_tokens)
        self._session = cache(lambda pad_id, squash: Session(self._wrapped(pad_id, squash)))

    def network(self, settings: Settings, tokenizing: Tokenizing) -> Network:
        habits = self._habits
        if habits.fixed_length and settings.length not in (None, habits.fixed_length):
            raise ForeignModelError(f"the graph takes {habits.fixed_length} tokens, not --length {settings.length}")
        length = habits.fixed_length or settings.length
        padding = Padding(tokenizing.pad_id, settings.padding_side, 0, length or habits.shortest, length, settled=False)
        session = self._session(tokenizing.pad_id, self._squash(settings))
        return Network(session.run, padding, fixed_batch=habits.fixed_batch)

    def other_readings(self, settings: Settings, tokenizing: Tokenizing) -> Iterator[Change]:
        return ({"outputs": each} for each in get_args(Outputs))

    def write(
        self, settings: Settings, tokenizing: Tokenizing, config: Config, destination: Destination, graph: Graph
    ) -> None:
        serialized = self._wrapped(tokenizing.pad_id, self._squash(settings))
        destination.write(config, {GRAPH_FILE: serialized, TOKENIZER_FILE: tokenizing.tokenizer.to_str().encode()})

    def _wrapped(self, pad_id: int, squash: Squash) -> bytes:
        return self._graph.wrapped(pad_id, self._habits.time_first, self._habits.width, squash)

    def _squash(self, settings: Settings) -> Squash:
        sample, single = self._habits.sample, self._habits.width == 1
        in_range = bool(((sample >= 0) & (sample <= 1 + 1e-6)).all())
        add_up = in_range and (single or np.allclose(sample.sum(axis=1), 1, atol=1e-3))
        if single and settings.multi_label:
            raise ForeignModelError("the graph has one output, so the model is not multi-label; check --outputs")
        if settings.outputs is None and in_range and (single or not add_up):
            raise ForeignModelError("the graph's scores all lie between 0 and 1; say what they are with --outputs")
        match settings.outputs or ("probabilities" if add_up else "logits"):
            case "logits":
                return "Sigmoid" if single else "Softmax"
            case "multi-label-logits":
                return "Sigmoid"
            case "probabilities" if not add_up:
                raise ForeignModelError("the graph's scores are not probabilities that add up to 1; check --outputs")
        if not in_range:
            raise ForeignModelError("the graph's scores are not between 0 and 1; check --outputs")
        return "Identity"
