"""`textcnn import`"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from textcnn_export.importing import settings as rules
from textcnn_model.architecture.padding import Side
from textcnn_model.bundle.config import Graph
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_service.cli import options
from textcnn_service.cli.summaries import verification
from textcnn_service.extras import require_train_extra

_FOR_CHECKPOINTS = {"conv_padding", "activation", "pooling", "embedding", "convolutions", "graph"}
_FOR_ONNX = {"output_name", "constant_inputs"}
_ID = click.IntRange(0, 2**31)
_LENGTH = click.IntRange(1, 2**20)


def _length(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    return None if value in (None, "none") else _LENGTH(value, param, ctx)


def _names(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in value.split(",")) if value else ()


def _conv_padding(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    return value if value in (None, *rules.CONV_PADDINGS) else str(click.IntRange(0, 2**10)(value, param, ctx))


def _constants(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[tuple[str, float], ...]:
    try:
        return tuple((name, float(number)) for name, number in (value.rsplit("=", 1) for value in values))
    except ValueError as error:
        raise click.BadParameter("it should be like keep_prob=1") from error


@click.command("import")
@options.model
@click.option(
    "--vocab",
    type=options.PATH,
    help="The vocabulary, as a JSON file, a pickled dict, or a file with one token on each line.",
)
@click.option(
    "--labels",
    type=options.PATH,
    required=True,
    help="A file with one label on each line, in the order of the model's outputs.",
)
@click.option(
    "--reference", type=options.PATH, help="A JSON Lines file of the original model's predictions, to check against."
)
@options.out
@options.overwrite
@click.option("--preset", type=click.Choice(rules.PRESETS), help="Set the options below for a known project.")
@click.option(
    "--tokenizer",
    metavar="|".join([*get_args(rules.Splitter), "FILE"]),
    help="How to split a text into tokens. FILE is a tokenizer.json.",
)
@click.option(
    "--lowercase/--no-lowercase",
    default=None,
    help="Lower-case each text. By default, only clean_str and basic_english do this.",
)
@click.option("--strip", type=click.Choice(get_args(rules.Strip)), help="Remove spaces from these ends of a text.")
@click.option(
    "--special-tokens/--no-special-tokens", default=True, help="Let a tokenizer.json add tokens such as [CLS]."
)
@click.option("--pad-token", metavar="TOKEN|none", help="The padding token, if it has no usual name such as <pad>.")
@click.option("--pad-id", type=_ID, help="The id of the padding token, in place of --pad-token.")
@click.option(
    "--unk-token",
    metavar="TOKEN|none",
    help="The unknown token, if it has no usual name. Give none to drop unknown tokens.",
)
@click.option("--unk-id", type=_ID, help="The id of the unknown token, in place of --unk-token.")
@click.option("--length", metavar="N|none", callback=_length, help="Cut or pad every text to this many tokens.")
@click.option(
    "--max-tokens", metavar="N|none", callback=_length, help="Cut texts at this many tokens, without padding them."
)
@click.option("--padding-side", type=click.Choice(get_args(Side)), default="right", help="The side to pad.")
@click.option("--truncation-side", type=click.Choice(get_args(Side)), default="right", help="The side to cut.")
@click.option(
    "--outputs", type=click.Choice(get_args(rules.Outputs)), show_default="logits", help="What the model's outputs are."
)
@click.option(
    "--conv-padding",
    metavar="valid|same|full|N",
    default="valid",
    callback=_conv_padding,
    help="The padding of a checkpoint's convolutions. full is the kernel size minus one.",
)
@click.option(
    "--activation",
    type=click.Choice(get_args(rules.Activation)),
    default="relu",
    help="The activation function of a checkpoint.",
)
@click.option(
    "--pooling", type=click.Choice(get_args(rules.Pooling)), default="max", help="How a checkpoint pools over the text."
)
@click.option(
    "--embedding", metavar="KEY,...", callback=_names, help="The keys of the embedding tables to use from a checkpoint."
)
@click.option(
    "--convolutions",
    metavar="KEY,...",
    callback=_names,
    help="The keys of a checkpoint's convolutions, in the order that the output layer reads them.",
)
@options.graph
@click.option("--output-name", help="The ONNX output that has the scores, if there are several outputs.")
@click.option(
    "--input",
    "constant_inputs",
    metavar="NAME=NUMBER",
    multiple=True,
    callback=_constants,
    help="The value of an extra ONNX input, such as keep_prob=1.",
)
def import_(
    model: Path,
    vocab: Path | None,
    labels: Path,
    reference: Path | None,
    out: Path,
    overwrite: bool,
    preset: str | None,
    graph: Graph,
    **choices: Any,
) -> None:
    """Import a model that was trained elsewhere.

    MODEL is a TextCNN's state_dict or .safetensors file, or the .onnx file of any text classifier.

    \b
    Example:
      textcnn import weights.pt --preset trevett --vocab vocab.json --labels labels.txt --out my-model
    """
    require_train_extra("this command")
    for name in _FOR_CHECKPOINTS if rules.is_onnx(model) else _FOR_ONNX:
        if options.was_given(name):
            raise click.UsageError(f"{options.flag_of(name)} does not apply to a file like {model.name}")
    settings = _settings(preset, {name: value for name, value in choices.items() if options.was_given(name)})
    destination = Destination(out, overwrite=overwrite)

    from textcnn_export.importing.importer import import_model

    import_model(model, vocab, labels, reference, settings, destination, graph)
    config = Bundle.open(out).config
    assert config.imported is not None
    click.echo(f"Wrote {out}: {config.graph} graph, {verification(config.imported)}")
    if preset in rules.PRESET_NOTES:
        click.echo(rules.PRESET_NOTES[preset])
    click.echo(f"Next: textcnn serve {shlex.quote(str(out))}")


def _settings(preset: str | None, given: dict[str, Any]) -> rules.ImportOptions:
    for role in ("pad", "unk"):
        if f"{role}_id" in given:
            if f"{role}_token" in given:
                raise click.UsageError(f"give --{role}-token or --{role}-id, not both")
            given[f"{role}_token"] = given.pop(f"{role}_id")
    if given.get("length"):  # A preset's own limit would cut texts short of it.
        given.setdefault("max_tokens", None)
    return replace(rules.PRESETS[preset] if preset else rules.ImportOptions(), **given)
