"""`textcnn evaluate`"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from textcnn_model.bundle.config import Device, Scores
from textcnn_model.bundle.files import Bundle
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import listing
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, printable, score_lines

if TYPE_CHECKING:
    from textcnn_model.evaluation.comparison import Comparison
    from textcnn_model.evaluation.outcomes import Outcomes
    from textcnn_model.evaluation.scores import ClassScores

_GATE_FAILED = 3  # 1 is an error, and 2 a mistake in the options.
_CLASSES_SHOWN = 10


def _page(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Keeps a slip of the hand from putting a report in the place of someone's data."""
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{path} should end in .html")
    return path


@click.command()
@options.model
@options.file
@options.read_options
@click.option(
    "--against",
    type=options.PATH,
    metavar="OLD",
    help=f"Compare with this model, on held-out rows. Exits with {_GATE_FAILED} if MODEL fails.",
)
@options.threshold
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON, with rates from 0 to 1.")
@click.option("--report", type=options.PATH, callback=_page, help="Also write an HTML page about the mistakes.")
@options.device
def evaluate(
    model: Path,
    file: Path,
    read_options: ReadOptions,
    against: Path | None,
    threshold: float | None,
    as_json: bool,
    report: Path | None,
    device: Device,
) -> None:
    """Measure a model on a labelled FILE that it was not trained on."""
    from textcnn_model.classifier import Classifier
    from textcnn_model.evaluation.comparison import compare
    from textcnn_model.evaluation.gate import reasons_to_fail
    from textcnn_model.evaluation.outcomes import Outcomes
    from textcnn_model.evaluation.rows import fair_rows, rows_for, trained_on
    from textcnn_model.evaluation.scores import class_scores, overall_scores

    bundle = Bundle.open(model)
    failures: list[str] = []
    if against is None:
        classifier = Classifier(bundle, device)
        examples = rows_for(bundle, file, read_options, threshold)
        outcomes, comparison = Outcomes.of(classifier, examples, threshold), None
        trained = trained_on(bundle, examples)
        if trained:
            click.echo(f"The model was trained on {len(trained):,} of these rows, which flatter it", err=True)
        facts: dict[str, object] = {"trained_rows": None if trained is None else len(trained)}
    else:
        old = Bundle.open(against)
        rows = fair_rows(bundle, old, file, read_options)
        outcomes, old_outcomes = rows.outcomes(bundle, old, device, threshold)
        comparison = compare(outcomes, old_outcomes)
        failures = reasons_to_fail(bundle.config, old.config, comparison)
        facts = {"passed": not failures, "failures": failures, "rows_left_out": rows.left_out, "against": comparison}

    scores, classes = overall_scores(outcomes), class_scores(outcomes)
    if as_json:
        click.echo(
            printable(msgspec.json.encode(msgspec.structs.asdict(scores) | facts | {"classes": classes}).decode())
        )
    elif comparison is None:
        click.echo("\n".join([*_class_lines(classes), "", score_lines(scores, bundle.config.multi_label)]))
    else:
        click.echo(f"Left out {rows.left_out:,} rows that a model was trained on, and has no held-out answer for.")
        for title, each, its_scores in (("Old", old, comparison.old), ("New", bundle, scores)):
            click.echo(f"\n{title}: {each.name}, version {each.version}")
            click.echo(score_lines(its_scores, each.config.multi_label))
        click.echo("\n".join(_change_lines(comparison, scores)))
    if report is not None:
        _write_report(report, outcomes, bundle, file)
    if failures:
        click.echo("\n".join([f"{bundle.name} does not pass.", *failures]), err=True)
        raise click.exceptions.Exit(_GATE_FAILED)


def _class_lines(classes: Sequence["ClassScores"]) -> Iterator[str]:
    yield "   Rows  Precision  Recall     F1  Label"  # Last, as its width depends on its script.
    for each in classes:
        yield f"{each.rows:7,} {each.precision:10.1%} {each.recall:7.1%} {each.f1:6.3f}  {one_cell(each.label)}"


def _change_lines(comparison: "Comparison", scores: Scores) -> Iterator[str]:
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
    low, high = comparison.difference_interval
    unclear = f"neither clearly better nor clearly worse overall: it may have lost up to {-100 * low:.1f} points"
    verdict = "worse" if comparison.worse else "better overall" if low > 0 else unclear
    yield f"Difference   {100 * comparison.difference:+.1f} points (95% sure: {100 * low:+.1f} to {100 * high:+.1f})"
    yield f"On these {scores.rows:,} rows, the new model is {verdict}."


def _write_report(report: Path, outcomes: "Outcomes", bundle: Bundle, file: Path) -> None:
    from textcnn_model.evaluation.report import render_report

    try:
        report.write_text(render_report(outcomes, bundle.name, bundle.version, file.name), "utf-8")
    except OSError as error:
        raise click.FileError(str(report), error.strerror) from error
    click.echo(f"Wrote {report}", err=True)
