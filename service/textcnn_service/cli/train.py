"""`textcnn train`"""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, get_args

import click

from textcnn_model.architecture.network_file import DEFAULT_EMBEDDING_DIM, TokenizerKind, read_network_file
from textcnn_model.architecture.tables import Precision
from textcnn_model.bundle.config import Config, Device, Graph, TrainingRecord
from textcnn_model.bundle.files import Destination
from textcnn_model.data.example import Example, is_multi_label
from textcnn_model.data.labelled import read_labelled, read_texts
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.training.recipe import Recipe, Variant
from textcnn_service.cli import options
from textcnn_service.cli.summaries import exported, score_lines


def _kernels(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, ...]:
    return tuple(options.POSITIVE(width, param, ctx) for width in value.split(","))


@click.command()
@options.file
@options.out
@options.overwrite
@options.read_options
@click.option("--unlabelled", type=options.PATH, multiple=True, help="More texts to learn from, through the teacher.")
@click.option(
    "--teacher",
    metavar="auto|none|NAME",
    default=Recipe.teacher,
    help="A BERT-type encoder on Hugging Face or in a folder, or several with commas between. auto chooses one to "
    "suit the texts, and skips it where it does not help.",
)
@click.option("--dev", type=options.PATH, help="A file to measure the model on, in place of cross-validation.")
@click.option(
    "--embeddings",
    metavar="NAME|FILE|random",
    default=Recipe.embeddings,
    help="A Hugging Face model or its folder; a word2vec, GloVe or fastText file; or random, which needs no "
    "network. auto takes an English or a multilingual model, to suit the texts.",
)
@click.option(
    "--embedding-dim", type=options.POSITIVE, show_default=str(DEFAULT_EMBEDDING_DIM), help="Width of a token's vector."
)
@click.option(
    "--variant",
    type=click.Choice(get_args(Variant)),
    default=Recipe.variant,
    help="Whether embeddings are tuned, frozen, both side by side, or tuned from random.",
)
@click.option(
    "--tokenizer",
    type=click.Choice(get_args(TokenizerKind)),
    default=Recipe.tokenizer,
    help="What a token is. char suits codes and sequences.",
)
@click.option(
    "--vocabulary-size",
    type=click.IntRange(min=200),
    default=Recipe.vocabulary_size,
    help="The most tokens to know. The memory to serve grows with it.",
)
@click.option("--max-tokens", type=options.POSITIVE, default=Recipe.max_tokens, help="How far a text is read.")
@click.option(
    "--kernels", default=",".join(map(str, Recipe.kernels)), callback=_kernels, help="Window widths, in tokens."
)
@click.option(
    "--filters", type=options.POSITIVE, show_default="suits the kernels", help="Filters for each window width."
)
@click.option("--config", type=options.PATH, help="A TOML file that describes another network.")
@click.option("--balance-classes", is_flag=True, help="Treat rare labels as no less likely, and so catch more of them.")
@click.option(
    "--target-accuracy",
    type=options.POSITIVE_RATE,
    help="Abstain on enough unsure texts for the rest to be this accurate, such as 0.97.",
)
@click.option("--epochs", type=options.POSITIVE, show_default="suits the data", help="Passes over the data.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=Recipe.seed, help="The same seed repeats a run.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default=Recipe.precision,
    help="int8 is faster and needs less memory. It is used only if 99% of answers stay the same.",
)
@options.graph
@options.device
def train(
    file: Path,
    out: Path,
    overwrite: bool,
    read_options: ReadOptions,
    unlabelled: tuple[Path, ...],
    dev: Path | None,
    config: Path | None,
    graph: Graph,
    device: Device,
    **choices: Any,
) -> None:
    """Train on a labelled FILE, and write a model that is ready to serve."""
    started = perf_counter()
    options.require_train_extra()
    choices["precision"] = options.precision_for(graph, choices["precision"])
    recipe = Recipe(**choices) if config is None else _recipe_with(config, choices)
    destination = Destination(out, overwrite=overwrite)
    data = read_labelled(file, read_options)
    if unlabelled:
        texts = [text for path in unlabelled for text in _texts_of(path, read_options, path.suffixes == file.suffixes)]
        data = data._replace(unlabelled=[*data.unlabelled, *texts])
    labels = {label for example in data.examples for label in example.labels}
    dev_examples = read_labelled(dev, read_options, is_multi_label(data.examples), labels).examples if dev else None

    from textcnn_export.bundling import checkpoint, write_bundle
    from textcnn_model.training.pipeline import train_model

    model = train_model(data, recipe, dev_examples, device)
    with checkpoint(model, destination):
        export = write_bundle(model, destination, graph)
    _account(model.config, data.examples)
    click.echo(f"\nWrote {out} in {perf_counter() - started:.0f} s: {exported(model.config, *export)}")
    click.echo(f"Next: textcnn serve {shlex.quote(str(out))}")


def _texts_of(path: Path, read_options: ReadOptions, same_format: bool) -> list[str]:
    """Named text columns are used if this file has them too. It may instead be one text a line."""
    named = tuple(column for column in read_options.text_columns if not column.isdecimal())
    own = (
        replace(read_options, label_columns=(), sheet=None)
        if same_format
        else ReadOptions(encoding=read_options.encoding)
    )
    return read_texts(path, replace(own, text_columns=(), model_fields=named) if named else own)


def _recipe_with(config: Path, choices: dict[str, Any]) -> Recipe:
    """An option overrides the file, and one that the file leaves no room for is refused."""
    network = read_network_file(config)
    given = {name for name in choices if options.was_given(name)}
    settled = {"kernels", "filters"} | ({"max_tokens"} if network.length else set())
    if network.embedding == "one-hot":
        settled |= {"embeddings", "variant"}
    if clashing := sorted(given & settled):
        raise click.UsageError(f"{options.flag_of(clashing[0])} does not apply to the network in {config}")
    if network.tokenizer and "tokenizer" not in given:
        choices["tokenizer"] = network.tokenizer
    if width := choices["embedding_dim"] or network.embedding_dim:  # Otherwise it is known once the data is read.
        network.architecture(width * (2 if choices["variant"] == "multichannel" else 1))
    return Recipe(**choices, network=network)


def _account(config: Config, examples: Sequence[Example]) -> None:
    record = config.training
    assert record is not None
    several = ", several to a row" * config.multi_label
    click.echo(f"Trained on {record.rows:,} rows with {len(config.labels)} labels{several}.")
    click.echo(
        f"{record.token_rates.unknown:.2%} of tokens are unknown, and {record.token_rates.truncated:.2%} of texts "
        f"are truncated at {config.text_rules.max_tokens:,} tokens."
    )
    click.echo(_teacher_lines(record))
    if record.validation is None:
        click.echo("There were no rows to hold out, so accuracy is unknown and probabilities are not calibrated.")
        return
    [(_, commonest)] = Counter(frozenset(example.labels) for example in examples).most_common(1)
    click.echo(f"Always giving the commonest answer would be right {commonest / len(examples):.1%} of the time.")
    folds, method = record.validation_folds, "the --dev file"
    if folds:
        method = (
            f"each scored by {'a separate run' if folds == 1 else f'one of {folds} separate runs'} that left it out"
        )
    click.echo(f"\nOn held-out rows ({method}):\n{score_lines(record.validation, config.multi_label)}")


def _teacher_lines(record: TrainingRecord) -> str:
    if not (teacher := record.teacher):
        return f"No teacher was used: {record.why_no_teacher}."
    counts = {"unlabelled": teacher.unlabelled_texts, "made-up": teacher.made_up_texts}
    texts = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "no more"
    lines = f"A teacher ({' with '.join(teacher.encoders)}) labelled {texts} texts."
    if record.validation and teacher.accuracy_without is not None:
        lines += f"\nIt took held-out accuracy from {teacher.accuracy_without:.1%} to {record.validation.accuracy:.1%}."
    return lines
