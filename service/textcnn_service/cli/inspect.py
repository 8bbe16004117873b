"""`textcnn inspect`"""

from collections.abc import Iterator
from pathlib import Path

import click

from textcnn_model.architecture.footprint import PROCESS_BYTES, Memory, count_parameters, memory_for
from textcnn_model.architecture.layers import Architecture, Flatten
from textcnn_model.architecture.network_file import read_network_file
from textcnn_model.architecture.padding import Padding, padding_for_training
from textcnn_model.architecture.shapes import Shape, shortest_input, trace
from textcnn_model.architecture.tables import plan_tables, record_of, table_bytes, why_no_bytes
from textcnn_model.bundle.config import Config
from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import listing
from textcnn_model.paths import local_path
from textcnn_model.stores.path import Address
from textcnn_model.training.recipe import Recipe
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, printable, quantization, target, verification

_EXAMPLE_TOKENS = 32


@click.command()
@options.model
@click.option("--tokens", type=options.POSITIVE, help="The input length to show shapes for, without padding.")
@click.option(
    "--classes", type=click.IntRange(min=2), default=2, help="The number of labels to assume for a TOML file."
)
@click.option(
    "--vocabulary-size",
    type=options.POSITIVE,
    default=Recipe.vocabulary_size,
    help="The number of tokens to assume for a TOML file.",
)
def inspect(model: Path, tokens: int | None, classes: int, vocabulary_size: int) -> None:
    """Show a model's labels, layers, size and history.

    MODEL is a model folder, or a TOML file that describes a network.

    \b
    Example:
      textcnn inspect my-model
    """
    is_file = not isinstance(model, Address) and model.is_file()
    if model.suffix.lower() in (".pt", ".pth", ".ckpt", ".safetensors", ".onnx") and is_file:
        raise click.UsageError(f"{model} is not a model folder or a TOML file; `textcnn import` makes a folder of it")
    if is_file or model.suffix == ".toml":
        lines = _of_network(read_network_file(local_path(model)).architecture(), tokens, vocabulary_size, classes)
    else:
        lines = _of_bundle(Bundle.open(model), tokens)
    click.echo(printable("\n".join(lines)))


def _of_network(architecture: Architecture, tokens: int | None, vocabulary_size: int, classes: int) -> Iterator[str]:
    if architecture.one_hot:
        vocabulary_size = architecture.embedding_dim + 2
    plan, parameters = plan_tables(architecture, "int8"), count_parameters(architecture, vocabulary_size, classes)
    tables, graph_bytes = None, 4 * sum(parameters)
    if not why_no_bytes(architecture, vocabulary_size):  # As `train` writes it, if int8 changes few answers.
        tables = record_of(architecture, plan, "int8")
        graph_bytes += table_bytes(plan, vocabulary_size, "int8") - 4 * parameters.embedding
    yield from _layers(architecture, tokens, vocabulary_size, classes)
    yield _padding(padding_for_training(architecture))
    memory = memory_for(graph_bytes, vocabulary_size, architecture.embedding_dim, tables)
    yield _memory(memory, "lookup" if tables else "conv")


def _of_bundle(bundle: Bundle, tokens: int | None) -> Iterator[str]:
    from textcnn_model.runtime.memory import memory_to_serve, vocabulary_size_of

    config, rules = bundle.config, bundle.config.text_rules
    yield _field("Model", f"{bundle.name}, version {bundle.version}")
    yield _field("Labels", f"{len(config.labels)}: {listing(config.labels, 5)}")
    if config.text_fields:
        yield _field("Fields", listing(config.text_fields))
    yield from _history(config)
    yield from _abstention(config)
    if config.architecture is None:
        yield _field("Network", "an ONNX graph, served as it was imported")
        yield _field("Shortest input", f"{rules.padding.shortest:,} tokens")
    else:
        yield ""
        yield from _layers(config.architecture, tokens, vocabulary_size_of(bundle), len(config.labels))
    yield _padding(rules.padding)
    yield _field("Truncation", f"on the {rules.truncation_side}, to {rules.max_tokens:,} tokens")
    yield _memory(memory_to_serve(bundle), config.graph)


def _history(config: Config) -> Iterator[str]:
    if record := config.training:
        source = f" of {one_cell(record.data_file)}" if record.data_file else ""
        data = f"{record.rows:,} rows{source} (data {record.data_fingerprint[:12]})"
        yield _field("Trained", f"{record.date:%Y-%m-%d %H:%M} UTC on {data}, from {record.embeddings} embeddings")
        if record.teacher:
            yield _field("Teacher", " with ".join(record.teacher.encoders))
        if scores := record.validation:
            measure = "Accuracy" if scores.micro_f1 is None else "Micro-F1"
            yield _field(measure, f"{scores.headline:.1%} on {scores.rows:,} held-out rows")
    if config.imported:
        yield _field("Imported", f"{config.imported.date:%Y-%m-%d %H:%M} UTC, {verification(config.imported)}")
    if config.quantization:
        yield _field("Precision", quantization(config.quantization))


def _abstention(config: Config) -> Iterator[str]:
    scores = config.training and config.training.validation
    yield from (_field("Target", target(each)) for each in config.targets)
    if config.missed_its_target:
        yield _field("Threshold", "none, as no threshold reached its target accuracy")
    elif scores and scores.kept_accuracy is not None and scores.threshold == config.threshold is not None:
        effect = f"keeps {scores.coverage:.1%} of the held-out rows, {scores.kept_accuracy:.1%} of them right"
        yield _field("Threshold", f"{config.threshold:g}, which {effect}")
    elif config.threshold is not None:
        yield _field("Threshold", f"{config.threshold:g}")


def _layers(architecture: Architecture, tokens: int | None, vocabulary_size: int, classes: int) -> Iterator[str]:
    shortest = shortest_input(architecture)
    tokens = tokens or architecture.length or max(shortest, _EXAMPLE_TOKENS)
    steps = trace(architecture, tokens)
    if tokens != architecture.length and any(isinstance(step.layer, Flatten) for step in steps):
        raise click.UsageError(f"this network flattens, so it reads exactly {architecture.length} tokens")
    kind = "one-hot" if architecture.one_hot else "embedding"
    counts = count_parameters(architecture, vocabulary_size, classes)
    rows = [
        ("", f"{kind} of {vocabulary_size:,} tokens", Shape(architecture.embedding_dim, tokens), counts.embedding),
        *((".".join(map(str, step.place)), str(step.layer), step.output, step.parameters) for step in steps),
        *[("", "bag of tokens, added to the logits", Shape(classes), counts.bag)] * architecture.bag_of_tokens,
        ("", f"dense, {'sigmoid' if architecture.multi_label else 'softmax'}", Shape(classes), counts.output),
    ]
    width = max(len(layer) for _, layer, _, _ in rows)
    yield f"{'Layer':<{width + 8}} {'Output':>14} {'Parameters':>12}"
    for place, layer, shape, parameters in rows:
        yield f"{place:<7} {layer:<{width}} {shape!s:>14} {f'{parameters:,}' if parameters else '':>12}".rstrip()
    yield ""
    yield _field("Parameters", f"{sum(counts):,}")
    yield _field("Shortest input", f"{shortest:,} token{'s' * (shortest > 1)}")


def _padding(padding: Padding) -> str:
    if padding.longest:
        return _field("Padding", f"on the {padding.side}, to {padding.longest:,} tokens")
    if padding.extra:
        return _field("Padding", f"{padding.extra} pads on the {padding.side} of every text")
    return _field("Padding", f"on the {padding.side}, only to reach the shortest input")


def _memory(memory: Memory, graph: str) -> str:
    serving, loading = (round((PROCESS_BYTES + each) / 1e6, -1) for each in memory)
    return _field("Memory", f"about {serving:,.0f} MB to serve the {graph} graph, and {loading:,.0f} MB while loading")


def _field(name: str, value: str) -> str:
    return f"{name:<15} {value}"
