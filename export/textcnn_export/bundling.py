"""A trained model to a bundle, and back."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import safetensors.torch

from textcnn_export.graph import export_graph
from textcnn_export.parity import IMPORT_TOLERANCE, TOLERANCE, check_parity
from textcnn_export.quantizing import check_quantizable, quantize
from textcnn_model.bundle import (
    CONFIG_FILE,
    GRAPH_FILE,
    ROWS_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Bundle,
    Destination,
    damaged,
)
from textcnn_model.config import Graph, QuantizationRecord
from textcnn_model.errors import BundleError, NetworkError
from textcnn_model.migration import migrate_weights
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN


class Export(NamedTuple):
    graph: Graph
    largest_difference: float
    quantization: QuantizationRecord | None


def write_bundle(
    model: Model, destination: Destination, graph: Graph = "lookup", weights: bool = True, int8_on: Sequence[str] = ()
) -> Export:
    """Export, check, and only then write. Without `weights` the bundle serves but cannot be re-exported.

    Given texts to check it on, the graph is int8.
    """
    padding = model.config.text_rules.padding
    if int8_on:
        check_quantizable(model, int8_on)
    # For int8 the float32 graph is only a yardstick, and its own tables might be too large.
    exported = export_graph(model.network, padding, "conv" if int8_on else graph)
    difference = check_parity(
        model.network.eval(), padding, exported, IMPORT_TOLERANCE if model.config.imported else TOLERANCE
    )
    exported, record = quantize(model, exported, int8_on) if int8_on else (exported, None)
    files = {GRAPH_FILE: exported.serialized, TOKENIZER_FILE: model.tokenizer_json.encode()}
    if model.rows is not None:
        files[ROWS_FILE] = model.rows
    if weights:
        files[WEIGHTS_FILE] = safetensors.torch.save(model.network.state_dict())
    config = msgspec.structs.replace(model.config, graph=exported.graph, end_id=exported.end_id, quantization=record)
    destination.write(config, files)
    return Export(exported.graph, difference, record)


def read_model(bundle: Bundle) -> Model:
    config = bundle.config
    if WEIGHTS_FILE not in config.checksums or config.architecture is None:
        raise BundleError(f"{bundle.name} was saved without {WEIGHTS_FILE}, so it cannot be exported again")
    weights = migrate_weights(safetensors.torch.load(bundle.read(WEIGHTS_FILE)), config.format_version)
    try:
        network = TextCNN(len(weights["embedding.weight"]), config.architecture, len(config.labels))
        network.load_state_dict(weights)
    except (RuntimeError, NetworkError) as error:
        raise damaged(bundle.folder / CONFIG_FILE, "it does not describe the weights") from error
    rows = bundle.read(ROWS_FILE) if ROWS_FILE in config.checksums else None
    return Model(network, bundle.read(TOKENIZER_FILE).decode(), config, rows)
