"""`textcnn evaluate`"""

from pathlib import Path

import click
import msgspec

from textcnn_model.config import Device
from textcnn_model.data.layout import Layout
from textcnn_service.cli import options


@click.command()
@options.model
@options.file
@options.layout
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON, with rates from 0 to 1.")
@options.device
def evaluate(model: Path, file: Path, layout: Layout, as_json: bool, device: Device) -> None:
    """Measure a model on a labelled FILE that it was not trained on."""
    from textcnn_model import evaluation
    from textcnn_model.classifier import Classifier
    from textcnn_model.data.examples import read_examples

    examples = read_examples(file, layout)
    classifier = Classifier.load(model, device)
    probabilities = classifier.predict_proba(example.text for example in examples)
    scores = evaluation.evaluate(classifier.labels, probabilities, examples)
    if as_json:
        click.echo(msgspec.json.encode(scores))
    else:
        click.echo(f"Accuracy {scores.accuracy:.1%} and macro-F1 {scores.macro_f1:.3f} on {scores.rows:,} rows")
