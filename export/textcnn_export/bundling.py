"""A trained model to a bundle, and back."""

import logging
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import safetensors.torch

from textcnn_export.graph import export_byte_graph, export_graph
from textcnn_export.parity import IMPORT_TOLERANCE, TOLERANCE, check_parity
from textcnn_model.bundle.config import Graph
from textcnn_model.bundle.files import (
    CONFIG_FILE,
    GRAPH_FILE,
    RECORD_FILES,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Bundle,
    Destination,
    damaged,
)
from textcnn_model.bundle.migration import migrate_weights
from textcnn_model.errors import BundleError, NetworkError
from textcnn_model.network.model import Model
from textcnn_model.network.module import TextCNN
from textcnn_model.stores.path import StorePath

logger = logging.getLogger(__name__)


class Export(NamedTuple):
    graph: Graph
    largest_difference: float


def write_bundle(model: Model, destination: Destination, graph: Graph = "lookup", weights: bool = True) -> Export:
    """Export, check, and only then write. Without `weights` the bundle serves but cannot be re-exported.

    A model that has been quantized gets int8 tables.
    """
    network, config, padding = model.network, model.config, model.config.text_rules.padding
    if config.quantization:
        exported = export_byte_graph(network, padding, config.quantization.sums)
    else:
        exported = export_graph(network, padding, graph)
    tolerance = IMPORT_TOLERANCE if config.imported else TOLERANCE
    difference = check_parity(exported, padding, network.embedding.num_embeddings, tolerance)
    config = msgspec.structs.replace(config, graph=exported.graph, tables=exported.tables, end_id=exported.end_id)
    destination.write(config, {GRAPH_FILE: exported.serialized, **_files_of(model, weights)})
    return Export(exported.graph, difference)


@contextmanager
def checkpoint(model: Model, destination: Destination | None) -> Iterator[None]:
    """Keep a trained model on disk until the block ends well, so that a failed export does not lose the training."""
    folder = _save_unexported(model, destination)
    try:
        yield
    except BaseException:
        if folder:
            command = shlex.join(
                ["textcnn", "export", str(folder), "--out", str(destination.path) if destination else "model"]
            )
            logger.error("The trained model is kept in %s. To try its export again, run: %s", folder, command)
        raise
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _save_unexported(model: Model, destination: Destination | None) -> Path | None:
    """Beside the destination or, as its disk may be the very cause of a failure, among the temporary files."""
    name, beside = (destination.name, destination.path.parent) if destination else ("model", None)
    for parent in (None if isinstance(beside, StorePath) else beside, None):
        with suppress(OSError):
            folder = Path(tempfile.mkdtemp(prefix=f"{name[:100]}-unexported-", dir=parent))
            try:
                Destination(folder).write(model.config, _files_of(model, weights=True))
            except BundleError:
                folder.rmdir()
            else:
                return folder
    return None


def _files_of(model: Model, weights: bool) -> dict[str, bytes]:
    files = {TOKENIZER_FILE: model.tokenizer_json.encode(), **model.records}
    if weights:
        files[WEIGHTS_FILE] = safetensors.torch.save(model.network.state_dict())
    return files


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
    records = {name: bundle.read(name) for name in RECORD_FILES if name in config.checksums}
    return Model(network, bundle.read(TOKENIZER_FILE).decode(), config, records)
