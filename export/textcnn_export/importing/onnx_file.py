"""Any ONNX classifier that takes token ids."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import onnxruntime

from textcnn_export.importing.probing import probe
from textcnn_export.importing.settings import NO_TOKEN, ImportOptions, Outputs
from textcnn_export.importing.source import Change, Network
from textcnn_export.importing.tokenizing import Tokenizing
from textcnn_export.importing.wrapping import ForeignGraph, OutputActivation
from textcnn_model.architecture.padding import Padding
from textcnn_model.bundle.config import Config, Graph
from textcnn_model.bundle.files import GRAPH_FILE, TOKENIZER_FILE, Destination
from textcnn_model.errors import ForeignModelError
from textcnn_model.runtime.session import Session

_FATAL_ONLY = 4


class OnnxFile:
    def __init__(
        self, path: Path, classes: int, settings: ImportOptions, tokenizing: Tokenizing, will_be_verified: bool
    ) -> None:
        self._will_be_verified = will_be_verified
        if settings.pad_token == NO_TOKEN:
            raise ForeignModelError("an ONNX graph needs a pad from its own vocabulary; give --pad-token or --pad-id")
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)  # Probes fail on purpose.
        self._graph = ForeignGraph(path, settings.output_name, dict(settings.constant_inputs))
        self._signature = probe(self._graph, tokenizing, classes, settings)
        self._session = cache(lambda pad_id, activation: Session(self._wrapped(pad_id, activation)))

    def network(self, settings: ImportOptions, tokenizing: Tokenizing) -> Network:
        signature = self._signature
        if signature.fixed_length and settings.length not in (None, signature.fixed_length):
            raise ForeignModelError(
                f"the graph takes {signature.fixed_length} tokens; give --length {signature.fixed_length}"
            )
        length = signature.fixed_length or settings.length
        padding = Padding(
            tokenizing.pad_id, settings.padding_side, 0, length or signature.shortest, length, invariant=False
        )
        session = self._session(tokenizing.pad_id, self._output_activation(settings))
        return Network(session.run, padding, fixed_batch=signature.fixed_batch)

    def alternatives(self, settings: ImportOptions, tokenizing: Tokenizing) -> Iterator[Change]:
        return ({"outputs": each} for each in get_args(Outputs))

    def write(
        self, settings: ImportOptions, tokenizing: Tokenizing, config: Config, destination: Destination, graph: Graph
    ) -> None:
        serialized = self._wrapped(tokenizing.pad_id, self._output_activation(settings))
        destination.write(config, {GRAPH_FILE: serialized, TOKENIZER_FILE: tokenizing.tokenizer.to_str().encode()})

    def _wrapped(self, pad_id: int, activation: OutputActivation) -> bytes:
        return self._graph.wrapped(pad_id, self._signature.time_first, self._signature.width, activation)

    def _output_activation(self, settings: ImportOptions) -> OutputActivation:
        outputs, single = settings.outputs or self._likely_outputs(), self._signature.width == 1
        if single and settings.multi_label:
            raise ForeignModelError("the graph has one output, so the model is not multi-label; check --outputs")
        if outputs.endswith("logits"):
            return "Sigmoid" if single or settings.multi_label else "Softmax"
        if not (self._in_range() and (single or settings.multi_label or self._add_up())):
            raise ForeignModelError(f"the graph's scores are not {outputs}; check --outputs")
        return "Identity"

    def _likely_outputs(self) -> Outputs:
        if not self._in_range():
            return "logits"
        if self._add_up() or (self._will_be_verified and self._signature.width == 1):
            return "probabilities"
        if self._will_be_verified:
            return "logits"
        raise ForeignModelError("the graph's scores all lie between 0 and 1; say what they are with --outputs")

    def _in_range(self) -> bool:
        return bool(((self._signature.sample >= 0) & (self._signature.sample <= 1 + 1e-6)).all())

    def _add_up(self) -> bool:
        return self._signature.width > 1 and np.allclose(self._signature.sample.sum(axis=1), 1, atol=1e-3)
