"""`textcnn train`"""

import shlex
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from textcnn_model.bundle import Destination
from textcnn_model.config import Graph
from textcnn_model.data.examples import read_examples
from textcnn_model.data.layout import Layout
from textcnn_model.training.recipe import Recipe
from textcnn_service.cli import options


def _kernels(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, ...]:
    return tuple(options.POSITIVE(width, param, ctx) for width in value.split(","))


@click.command()
@options.file
@options.out
@options.overwrite
@options.layout
@click.option("--dev", type=options.PATH, help="A file to validate on, in place of a tenth of FILE.")
@click.option("--embedding-dim", type=options.POSITIVE, default=Recipe.embedding_dim, help="Width of a token's vector.")
@click.option(
    "--kernels",
    default=",".join(map(str, Recipe.kernels)),
    callback=_kernels,
    help="Window widths, in tokens.",
)
@click.option("--filters", type=options.POSITIVE, default=Recipe.filters, help="Filters for each window width.")
@click.option(
    "--vocabulary-size",
    type=click.IntRange(min=16),
    default=Recipe.vocabulary_size,
    help="The most tokens to know. The memory to serve grows with it.",
)
@click.option("--max-tokens", type=options.POSITIVE, default=Recipe.max_tokens, help="How far a text is read.")
@click.option("--epochs", type=options.POSITIVE, show_default="suits the data", help="Passes over the data.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=Recipe.seed, help="The same seed repeats a run.")
@options.graph
def train(
    file: Path, out: Path, overwrite: bool, layout: Layout, dev: Path | None, graph: Graph, **recipe: Any
) -> None:
    """Train on a labelled FILE, and write a model that is ready to serve."""
    started = perf_counter()
    options.require_train_extra()
    destination = Destination(out, overwrite=overwrite)
    examples = read_examples(file, layout)
    dev_examples = read_examples(dev, layout) if dev else None

    from textcnn_export.bundling import write_bundle
    from textcnn_model.training.pipeline import train_model

    model = train_model(examples, Recipe(**recipe), dev_examples)
    export = write_bundle(model, destination, graph)

    record = model.config.training
    assert record is not None
    click.echo(
        f"Trained on {record.rows:,} rows with {len(model.config.labels)} labels in {perf_counter() - started:.0f} s"
    )
    if scores := record.validation:
        click.echo(
            f"Accuracy {scores.accuracy:.1%} and macro-F1 {scores.macro_f1:.3f} on {scores.rows:,} held-out rows"
        )
    else:
        click.echo("There were too few rows to hold any out, so its accuracy is unknown")
    click.echo(f"Wrote {out}: {export.graph} graph, within {export.largest_difference:.0e} of PyTorch")
    click.echo(f"\nNext: textcnn serve {shlex.quote(str(out))}")
