"""A trained model to a bundle, and back."""

from typing import NamedTuple

import msgspec
import safetensors.torch

from textcnn_export.graph import export_graph
from textcnn_export.parity import check_parity
from textcnn_model.bundle import CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Bundle, Destination, damaged
from textcnn_model.config import Graph
from textcnn_model.errors import BundleError
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN


class Export(NamedTuple):
    graph: Graph
    largest_difference: float


def write_bundle(model: Model, destination: Destination, graph: Graph = "lookup", weights: bool = True) -> Export:
    """Export, check, and only then write. Without `weights` the bundle serves but cannot be re-exported."""
    serialized, graph = export_graph(model.network, graph)
    difference = check_parity(model.network, serialized)
    files = {GRAPH_FILE: serialized, TOKENIZER_FILE: model.tokenizer_json.encode()}
    if weights:
        files[WEIGHTS_FILE] = safetensors.torch.save(model.network.state_dict())
    destination.write(msgspec.structs.replace(model.config, graph=graph), files)
    return Export(graph, difference)


def read_model(bundle: Bundle) -> Model:
    config = bundle.config
    if WEIGHTS_FILE not in config.checksums:
        raise BundleError(f"{bundle.name} was saved without {WEIGHTS_FILE}, so it cannot be exported again")
    weights = safetensors.torch.load(bundle.read(WEIGHTS_FILE))
    network = TextCNN(len(weights["convolutions.embedding.weight"]), config.architecture, len(config.labels))
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise damaged(bundle.folder / CONFIG_FILE, "it does not describe the weights") from error
    return Model(network, bundle.read(TOKENIZER_FILE).decode(), config)
