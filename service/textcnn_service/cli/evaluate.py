"""`textcnn evaluate`"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import listing
from textcnn_model.evaluation import wording
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, printable, score_lines

if TYPE_CHECKING:
    from textcnn_model.evaluation.comparison import Comparison
    from textcnn_model.evaluation.scores import ClassScores

_GATE_FAILED = 3  # 1 is an error, and 2 a mistake in the options.
_CLASSES_SHOWN, _MAX_CLASSES_IN_FULL = 10, 100


@click.command()
@options.model
@options.files
@options.declared(ReadOptions)
@click.option(
    "--against",
    type=options.MODEL,
    metavar="OLD",
    help=f"Compare MODEL with this older model, and exit with status {_GATE_FAILED} if MODEL should not replace it.",
)
@options.threshold
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON, with rates from 0 to 1.")
@click.option("--report", type=options.PATH, help="Also write a report to this HTML file.")
@options.device
def evaluate(model: Path, files: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
    """Measure a model, or compare it with an older one.

    FILES must have labels. Use rows that the model was not trained on. With --against, the training file works too.

    \b
    Examples:
      textcnn evaluate my-model test.csv --report report.html
      textcnn evaluate new-model tickets.csv --against old-model
    """
    from textcnn_model.data.given import Files
    from textcnn_service.api import evaluating

    result = evaluating.evaluate(model, Files(files), **choices)
    if as_json:
        click.echo(printable(msgspec.json.encode(result).decode()))
    elif result.against is None:
        click.echo("\n".join([*_class_lines(result.classes), "", score_lines(result)]))
    else:
        click.echo(wording.left_out(result.rows_left_out))
        click.echo(f"\nOld: {result.old_model}\n{score_lines(result.against.old)}")
        click.echo(f"\nNew: {result.model}\n{score_lines(result)}")
        click.echo("\n".join(_change_lines(result.against, multi_label=result.micro_f1 is not None)))
    if choices["report"]:
        click.echo(f"Wrote {choices['report']}", err=True)
    if result.against:
        click.echo(printable("\n".join([wording.verdict(result), *result.failures])), err=True)
    if result.failures:
        raise click.exceptions.Exit(_GATE_FAILED)


def _class_lines(classes: Sequence["ClassScores"]) -> Iterator[str]:
    """Of very many labels, those with the most rows and those with the most mistakes."""
    shown = classes
    if len(classes) > _MAX_CLASSES_IN_FULL:
        by_rows, by_mistakes = (sorted(classes, key=key) for key in (_most_rows, _most_mistakes))
        shown = sorted({*by_rows[:_CLASSES_SHOWN], *by_mistakes[: 2 * _CLASSES_SHOWN]}, key=_most_rows)
    yield "   Rows  Precision  Recall     F1  Label"  # Last, as its width depends on its script.
    for each in shown:
        precision, recall, f1 = wording.class_figures(each)
        yield f"{each.rows:7,} {precision:>10} {recall:>7} {f1:>6}  {one_cell(each.label)}"
    if len(shown) < len(classes):
        yield f"{'':35}and {len(classes) - len(shown):,} more, which --json and --report list"
    if not all(each.complete for each in shown):
        yield wording.WHY_NO_FIGURE


def _most_rows(scores: "ClassScores") -> tuple[float, str]:
    return -scores.rows, scores.label


def _most_mistakes(scores: "ClassScores") -> tuple[float, str]:
    return scores.rows * (scores.f1 - 1), scores.label


def _change_lines(comparison: "Comparison", multi_label: bool) -> Iterator[str]:
    if worse := comparison.worse_classes:
        yield "\n   Rows  Old F1  New F1  Label that got worse (* beyond noise)"
        shown = [
            each for rank, each in enumerate(worse) if rank < _CLASSES_SHOWN or each.beyond_noise or each.collapsed
        ]
        for each in shown:
            mark = "*" if each.beyond_noise else " "
            yield f"{each.rows:7,} {each.old_f1:7.3f} {each.new_f1:7.3f}{mark} {one_cell(each.label)}"
        if len(shown) < len(worse):
            yield f"{'':25}and {len(worse) - len(shown):,} more, by less"
    yield ""
    for title, labels in (("Added", comparison.labels_added), ("Removed", comparison.labels_removed)):
        yield f"{title:<12} {listing(labels, 30) or 'no labels'}"
    yield f"Difference   {wording.difference(comparison, multi_label)}"
    yield wording.better_or_worse(comparison)
