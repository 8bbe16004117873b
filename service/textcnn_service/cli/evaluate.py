"""`textcnn evaluate`"""

from pathlib import Path

import click
import msgspec

from textcnn_model.config import Device
from textcnn_model.data.labelled import read_examples
from textcnn_model.data.layout import Layout
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, score_lines


def _page(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Keeps a slip of the hand from putting a report in the place of someone's data."""
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{path} should end in .html")
    return path


@click.command()
@options.model
@options.file
@options.layout
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON, with rates from 0 to 1.")
@click.option("--report", type=options.PATH, callback=_page, help="Also write an HTML page about the mistakes.")
@options.device
def evaluate(model: Path, file: Path, layout: Layout, as_json: bool, report: Path | None, device: Device) -> None:
    """Measure a model on a labelled FILE that it was not trained on."""
    from textcnn_model.classifier import Classifier
    from textcnn_model.evaluation.outcomes import Outcomes
    from textcnn_model.evaluation.report import render_report
    from textcnn_model.evaluation.scores import class_scores, overall_scores

    classifier = Classifier.load(model, device)
    examples = read_examples(file, layout, classifier.config.multi_label)
    probabilities = classifier.predict_proba(example.text for example in examples)
    outcomes = Outcomes.of(examples, probabilities, classifier.labels, classifier.config.label_thresholds)
    scores, classes = overall_scores(outcomes), class_scores(outcomes)
    if as_json:
        click.echo(msgspec.json.encode(msgspec.structs.asdict(scores) | {"classes": classes}))
    else:
        click.echo("   Rows  Precision  Recall     F1  Label")  # Last, as its width depends on its script.
        for each in classes:
            click.echo(
                f"{each.rows:7,} {each.precision:10.1%} {each.recall:7.1%} {each.f1:6.3f}  {one_cell(each.label)}"
            )
        click.echo("\n" + score_lines(scores, outcomes.multi_label))
    if report is not None:
        try:
            report.write_text(render_report(outcomes, classifier.name, classifier.version, file.name), "utf-8")
        except OSError as error:
            raise click.FileError(str(report), error.strerror) from error
        click.echo(f"Wrote {report}", err=True)
