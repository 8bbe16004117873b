"""The `textcnn` command. Each subcommand imports its heavy parts when it runs, so that help is instant."""

import gc
import logging
from importlib import import_module

import click

from textcnn_model.errors import TextCNNError
from textcnn_service.cli.summaries import printable

_IN_ORDER_OF_USE = (
    "train",
    "suggest",
    "audit",
    "evaluate",
    "predict",
    "serve",
    "score",
    "inspect",
    "export",
    "import_",
)
_COMMANDS = {name.rstrip("_"): name for name in _IN_ORDER_OF_USE}  # Each has a module of the same name.


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := _COMMANDS.get(cmd_name)) is None:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except TextCNNError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="textcnn-serve")
def main() -> None:
    """Train a fast text classifier from a few labels, and serve it.

    Run `textcnn COMMAND --help` to see the options of a command.

    \b
    Examples:
      textcnn train tickets.csv --out my-model
      textcnn serve my-model
    """
    gc.set_threshold(20_000)  # Frequent collections would slow the imports by a sixth.
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])
    for package in ("textcnn_model", "textcnn_export", "textcnn_service"):
        logging.getLogger(package).setLevel(logging.INFO)
