"""`textcnn train`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from textcnn_model.bundle.config import Config, TrainingRecord
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import listing
from textcnn_model.training.recipe import Recipe
from textcnn_service.cli import options
from textcnn_service.cli.summaries import exported, printable, score_lines


@click.command()
@options.files
@options.out
@options.overwrite
@options.label_names
@options.declared(ReadOptions)
@click.option(
    "--unlabelled",
    type=options.PATH_OR_STORE,
    multiple=True,
    help="A file of more texts without labels. Can be repeated.",
)
@click.option(
    "--dev", type=options.PATH_OR_STORE, help="A labelled file to measure the model on, in place of cross-validation."
)
@options.declared(Recipe)
@click.option(
    "--config", type=options.PATH, help="A TOML file that describes a network to train in place of the default one."
)
@options.graph
@options.device
def train(files: tuple[Path, ...], out: Path, unlabelled: tuple[Path, ...], **choices: Any) -> None:
    """Train a model on labelled and unlabelled texts.

    FILES may be CSV, Excel, JSON or Parquet files. Leave the label empty on rows that you have not labelled.

    \b
    Examples:
      textcnn train tickets.csv --out my-model
      textcnn train texts.csv --labels names.txt --out my-model
    """
    from textcnn_model.data.given import Files
    from textcnn_service.api import training

    started = perf_counter()
    config = training.train(Files(files), out=out, unlabelled=Files(unlabelled) or None, **choices).config
    click.echo(printable("\n".join(_account(config, shlex.join(map(str, files))))))
    click.echo(f"\nWrote {out} in {perf_counter() - started:.0f} s: {exported(config)}")
    click.echo(f"Next: textcnn serve {shlex.quote(str(out))}")


def _account(config: Config, files: str) -> Iterator[str]:
    record = config.training
    assert record is not None
    if record.rows:
        several = ", several to a row" * config.multi_label
        yield f"Trained on {record.rows:,} rows with {len(config.labels)} labels{several}."
    else:
        yield f"Trained from the names of {len(config.labels)} labels, with no labelled row."
    yield (
        f"{record.token_rates.unknown:.2%} of tokens are unknown, and {record.token_rates.truncated:.2%} of texts "
        f"are truncated at {config.text_rules.max_tokens:,} tokens."
    )
    yield from _teacher_lines(record, "micro-F1" if config.multi_label else "accuracy")
    if record.validation is None:
        yield "There were no rows to hold out, so its accuracy is unmeasured and its probabilities are not calibrated."
        if not record.rows:
            yield f"To pick rows to label, run: textcnn suggest {files} --count 200 --out next.csv"
        return
    if record.labels_with_no_rows:
        yield f"With no rows yet, {listing(record.labels_with_no_rows, 5)} is known only by name, and is unmeasured."
    if record.commonest_share and not config.multi_label:
        yield f"Always giving the commonest answer would be right {record.commonest_share:.1%} of the time."
    folds, method = record.validation_folds, "the --dev file"
    if folds:
        runs = "a separate run" if folds == 1 else f"one of {folds} separate runs"
        method = f"each scored by {runs} that left it out"
    yield f"\nOn held-out rows ({method}):\n{score_lines(record.validation)}"
    if record.suspected_noise:
        yield (
            f"\nEven its surest answers differ from the label on {record.suspected_noise:.0%} of rows, so wrong labels "
            f"seem to hold it back.\nTo find them, run: textcnn audit {files} --out suspects.csv"
        )


def _teacher_lines(record: TrainingRecord, measure: str) -> Iterator[str]:
    if not (teacher := record.teacher):
        yield f"No teacher was used: {record.why_no_teacher}."
        return
    counts = {"unlabelled": teacher.unlabelled_texts, "made-up": teacher.made_up_texts}
    texts = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "no more"
    yield f"A teacher ({' with '.join(teacher.encoders)}) labelled {texts} texts."
    if record.validation and teacher.accuracy_without is not None:
        yield f"It took held-out {measure} from {teacher.accuracy_without:.1%} to {record.validation.headline:.1%}."
