"""`textcnn predict`"""

import codecs
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import click
import msgspec

from textcnn_model.bundle.config import Device, TextRules
from textcnn_model.errors import DataError
from textcnn_model.prediction import Prediction
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell, printable

_READ_BYTES = 2**20
_PHRASES_SHOWN = 5


@click.command()
@options.model
@click.argument("texts", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print each whole prediction as a line of JSON.")
@click.option("--top-k", type=options.POSITIVE, help="With --json, print only this many of the highest probabilities.")
@click.option("--explain", is_flag=True, help="Also print the phrases that decided each label.")
@options.threshold
@options.device
def predict(
    model: Path,
    texts: tuple[str, ...],
    as_json: bool,
    top_k: int | None,
    explain: bool,
    threshold: float | None,
    device: Device,
) -> None:
    """Classify a few texts in the terminal.

    If you give no TEXTS, each line of standard input is one text. For each text, the command prints the label and its
    probability. For a multi-label model, it prints all the labels that apply.

    \b
    Example:
      textcnn predict my-model "I was charged twice"
    """
    from textcnn_model.classifier import Classifier
    from textcnn_model.runtime.buckets import texts_per_block

    classifier = Classifier(model, device)
    stdin, size = cast(io.BufferedReader, sys.stdin.buffer), texts_per_block(len(classifier.labels))
    for arrived in [list(texts)] if texts else _arriving_lines(stdin, classifier.config.text_rules):
        for start in range(0, len(arrived), size):
            predictions = classifier.predict(arrived[start : start + size], top_k if as_json else 1, explain, threshold)
            if as_json:
                click.echo(printable(msgspec.json.Encoder().encode_lines(predictions).decode()).encode(), nl=False)
            else:
                click.echo("".join(map(_summary, predictions)), nl=False)


def _summary(prediction: Prediction) -> str:
    flags = "\tabstained" * prediction.abstained + "\ttruncated" * prediction.truncated
    phrases = prediction.explanation.phrases[:_PHRASES_SHOWN] if prediction.explanation else []
    reasons = "".join(f"  {each.weight:+.2f}  {one_cell(each.text)}\n" for each in phrases)
    if prediction.label is None:
        return f"{', '.join(map(one_cell, prediction.labels or []))}{flags}\n{reasons}"
    return f"{one_cell(prediction.label)}\t{prediction.score:.4f}{flags}\n{reasons}"


def _arriving_lines(stream: io.BufferedReader, rules: TextRules) -> Iterator[list[str]]:
    """Whatever lines have arrived: a file is read in large batches, and a typed line is answered at once."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), translate=True)
    unfinished = ""
    limit = rules.max_characters + 1  # The model reads no further, and one more shows that the line was truncated.
    try:
        while chunk := stream.read1(_READ_BYTES):
            *lines, unfinished = (unfinished + decoder.decode(chunk)).split("\n")
            unfinished = unfinished[:limit] if rules.truncation_side == "right" else unfinished[-limit:]
            yield lines
        if last := unfinished + decoder.decode(b"", final=True):
            yield [last.removesuffix("\n")]
    except UnicodeDecodeError as error:
        raise DataError("standard input is not UTF-8 text; convert it first, with iconv for one") from error
