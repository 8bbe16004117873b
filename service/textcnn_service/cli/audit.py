"""`textcnn audit`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import listing
from textcnn_model.training.recipe import Recipe
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, printable

if TYPE_CHECKING:
    from textcnn_model.labelling.findings import Audit

_SHOWN = 10
_TEXT_WIDTH = 70


@click.command()
@options.files
@options.sheet_out
@options.overwrite_sheet
@options.declared(ReadOptions)
@options.declared(Recipe, only=("teacher",))
@options.device
def audit(files: tuple[Path, ...], out: Path, **choices: Any) -> None:
    """Find the labels that are most likely to be wrong.

    The labelled rows of FILES are written out with the most suspect row first.

    \b
    Example:
      textcnn audit tickets.csv --out suspects.csv
    """
    from textcnn_model.data.given import Files
    from textcnn_service.api import labelling

    given = {name: value for name, value in choices.items() if value is not None}
    found = labelling.audit(Files(files), out=out, **given)
    click.echo(printable("\n".join(_summary(found))))
    click.echo(
        f"\nWrote {len(found.suspects):,} rows to {out}, the most suspect first. Correct them in their own files."
    )


def _summary(found: "Audit") -> Iterator[str]:
    from textcnn_model.data.table import describe

    doubted = [each for each in found.suspects if each.suspicion > 0.5]
    yield f"A model that did not see them disagrees with {len(doubted):,} of {len(found.suspects):,} rows."
    for each in doubted[:_SHOWN]:
        text = one_cell(each.text)[:_TEXT_WIDTH]
        yield f"  {describe([each.line])}: {each.given!r} may be {each.suggested!r}: {text}"
    if found.conflicts:
        yield f"\nTexts with two labels: {len(found.conflicts):,}"
    for rows in found.conflicts[:_SHOWN]:
        labels = listing(dict.fromkeys(str(each.given) for each in rows))
        yield f"  {describe([each.line for each in rows])}: {labels}: {one_cell(rows[0].text)[:_TEXT_WIDTH]}"
    if found.confused_pairs:
        yield f"\nPairs of labels that are hard to tell apart, and may really be one: {len(found.confused_pairs):,}"
    for pair in found.confused_pairs[:_SHOWN]:
        yield f"  {listing(pair.labels)}: {pair.confused:.0%} of their {pair.rows:,} rows are taken for the other"
