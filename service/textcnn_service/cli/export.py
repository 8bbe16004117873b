"""`textcnn export`"""

from pathlib import Path

import click

from textcnn_model.bundle import Bundle, Destination
from textcnn_model.config import Graph
from textcnn_service.cli import options


@click.command()
@options.model
@options.out
@options.overwrite
@options.graph
@click.option(
    "--weights/--no-weights", default=True, help="Without them a model is half the size, but cannot explain or export."
)
def export(model: Path, out: Path, overwrite: bool, graph: Graph, weights: bool) -> None:
    """Export a trained model again, with another graph or without its PyTorch weights."""
    options.require_train_extra()
    bundle = Bundle.open(model)
    destination = Destination(out, overwrite=overwrite)

    from textcnn_export.bundling import read_model, write_bundle

    result = write_bundle(read_model(bundle), destination, graph, weights)
    click.echo(f"Wrote {out}: {result.graph} graph, within {result.largest_difference:.0e} of PyTorch")
