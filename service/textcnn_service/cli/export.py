"""`textcnn export`"""

from dataclasses import replace
from pathlib import Path

import click

from textcnn_model.bundle.config import Graph
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.data.labelled import read_texts
from textcnn_model.data.read_options import ReadOptions
from textcnn_service.cli import options
from textcnn_service.cli.summaries import quantization


@click.command()
@options.model
@options.out
@options.overwrite
@options.graph
@click.option(
    "--weights/--no-weights", default=True, help="Without them a model is smaller, but cannot explain or export."
)
@click.option(
    "--precision",
    type=click.Choice(["float32", "int8"]),
    default="float32",
    help="int8 is faster and takes less memory, but its file is larger and a few labels change.",
)
@click.option("--data", type=options.PATH, help="For int8: a file of texts, on which 99% of labels must not change.")
@options.unlabelled_read_options
def export(
    model: Path,
    out: Path,
    overwrite: bool,
    graph: Graph,
    weights: bool,
    precision: str,
    data: Path | None,
    read_options: ReadOptions,
) -> None:
    """Export a trained model again: in int8, with another graph, or without its PyTorch weights."""
    if (precision == "int8") != (data is not None):
        raise click.UsageError("--precision int8 and --data go together: it is checked on those texts")
    if data is None and read_options != ReadOptions():
        raise click.UsageError("options such as --text-column and --encoding describe --data, which is for int8")
    if precision == "int8" and graph == "conv":
        raise click.UsageError("--precision int8 is for lookup tables, and the conv graph has none")
    options.require_train_extra()
    bundle = Bundle.open(model)
    destination = Destination(out, overwrite=overwrite)
    texts = read_texts(data, replace(read_options, model_fields=bundle.config.text_fields)) if data else []

    from textcnn_export.bundling import read_model, write_bundle

    result = write_bundle(read_model(bundle), destination, graph, weights, texts)
    exactness = f"{result.graph} graph in float32, within {result.largest_difference:.0e} of PyTorch"
    click.echo(f"Wrote {out}: {quantization(result.quantization) if result.quantization else exactness}")
