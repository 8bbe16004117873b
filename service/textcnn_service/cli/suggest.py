"""`textcnn suggest`"""

import shlex
from pathlib import Path
from typing import Any

import click

from textcnn_model.data.read_options import ReadOptions
from textcnn_model.training.recipe import Recipe
from textcnn_service.cli import options


@click.command()
@options.files
@click.option("--count", type=options.POSITIVE, default=200, help="The number of rows to pick.")
@options.sheet_out
@options.overwrite_sheet
@options.label_names
@options.declared(ReadOptions)
@options.declared(Recipe, only=("teacher", "seed"))
@options.device
def suggest(files: tuple[Path, ...], count: int, out: Path, **choices: Any) -> None:
    """Pick the unlabelled rows that are most worth labelling.

    The rows come from FILES. Each is written with an empty label cell and a suggested label.

    \b
    Example:
      textcnn suggest texts.csv --count 200 --out next.csv
    """
    from textcnn_model.data.given import Files
    from textcnn_service.api import labelling

    given = {name: value for name, value in choices.items() if value is not None}
    picked = len(labelling.suggest(Files(files), count=count, out=out, **given))
    why_fewer = " The other texts are labelled already, or are near copies." * (picked < count)
    click.echo(f"Wrote {picked:,} rows to {out}.{why_fewer}")
    click.echo(f"Fill in their labels. Then give {shlex.join(map(str, [*files, out]))} to train, or to suggest again.")
