"""Read a foreign model and its files, check it, and only then write a bundle."""

from pathlib import Path

from textcnn_export.importing.candidate import Candidate, tokenizing_with
from textcnn_export.importing.checkpoint import Checkpoint
from textcnn_export.importing.files import read_labels, read_references, read_vocabulary
from textcnn_export.importing.onnx_file import OnnxFile
from textcnn_export.importing.settings import ImportOptions, is_onnx
from textcnn_export.importing.source import ForeignModel
from textcnn_export.importing.verification import verify
from textcnn_model.bundle.config import Config, Graph
from textcnn_model.bundle.files import Destination

_EVEN_ODDS = 0.5


def import_model(
    model: Path,
    vocab: Path | None,
    labels: Path,
    reference: Path | None,
    settings: ImportOptions,
    destination: Destination,
    graph: Graph = "lookup",
) -> None:
    names = read_labels(labels, settings.counted_files)
    references = read_references(reference, len(names)) if reference else None
    tokenize = tokenizing_with(read_vocabulary(vocab, settings.counted_files) if vocab else None)
    source: ForeignModel
    if is_onnx(model):
        source = OnnxFile(model, len(names), settings, tokenize(settings), will_be_verified=references is not None)
    else:
        source = Checkpoint(model, len(names), will_be_verified=references is not None)
    candidate = Candidate(source, settings, tokenize)
    config = Config(
        labels=names,
        label_thresholds=(_EVEN_ODDS,) * len(names) if settings.multi_label else None,
        text_rules=candidate.rules,
        architecture=candidate.network.architecture,
        graph="imported",
        fixed_batch=candidate.network.fixed_batch,
        imported=verify(candidate, references),
    )
    source.write(settings, candidate.tokenizing, config, destination, graph)
