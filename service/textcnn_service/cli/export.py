"""`textcnn export`"""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import click
import msgspec

from textcnn_model.architecture.tables import Precision
from textcnn_model.bundle.config import Graph
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.data.read_options import ReadOptions
from textcnn_service.cli import options
from textcnn_service.cli.summaries import exported
from textcnn_service.extras import require_train_extra


@click.command()
@options.model
@options.out
@options.overwrite
@options.graph
@click.option(
    "--weights/--no-weights", default=True, help="Keep the PyTorch weights, which explanations and later exports need."
)
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    show_default="the model's",
    help="int8 is faster and needs less memory, but a few answers change.",
)
@click.option(
    "--data",
    type=options.PATH_OR_STORE,
    help="A file of texts to check int8 on. 99% of their answers must stay the same.",
)
@options.unlabelled_read_options
def export(
    model: Path,
    out: Path,
    overwrite: bool,
    graph: Graph,
    weights: bool,
    precision: Precision | None,
    data: Path | None,
    read_options: ReadOptions,
) -> None:
    """Copy a model with another precision or graph.

    \b
    Example:
      textcnn export my-model --out my-float-model --precision float32
    """
    if (precision == "int8") != (data is not None):
        raise click.UsageError("--precision int8 and --data go together: it is checked on those texts")
    if data is None and read_options != ReadOptions():
        raise click.UsageError("options such as --text-column and --encoding describe --data, which is for int8")
    if graph == "conv" and precision == "int8":
        raise click.UsageError("--precision int8 is for lookup tables, and the conv graph has none")
    require_train_extra("this command")
    from textcnn_model.data.labelled import read_texts

    bundle = Bundle.open(model)
    destination = Destination(out, overwrite=overwrite)
    texts = read_texts(data, replace(read_options, model_fields=bundle.config.text_fields)) if data else []

    from textcnn_export.bundling import read_model, write_bundle
    from textcnn_model.training.quantizing import quantize

    saved = result = read_model(bundle)
    if data:
        result = quantize(saved.network, texts, lambda _: saved)
    elif graph == "conv" or precision == "float32":
        result = saved._replace(config=msgspec.structs.replace(saved.config, quantization=None))
    difference = write_bundle(result, destination, graph, weights).largest_difference
    click.echo(f"Wrote {out}: {exported(Bundle.open(out).config)}, within {difference:.0e} of PyTorch")
