"""The `textcnn` command. Each subcommand imports its heavy parts when it runs, so that help is instant."""

import logging

import click

from textcnn_model.errors import TextCNNError
from textcnn_service.cli.evaluate import evaluate
from textcnn_service.cli.export import export
from textcnn_service.cli.import_ import import_
from textcnn_service.cli.inspect import inspect
from textcnn_service.cli.predict import predict
from textcnn_service.cli.score import score
from textcnn_service.cli.serve import serve
from textcnn_service.cli.summaries import printable
from textcnn_service.cli.train import train


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except TextCNNError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands,
    commands=[train, evaluate, export, import_, inspect, predict, score, serve],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="textcnn-serve")
def main() -> None:
    """From a labelled file to a fast text classifier behind HTTP."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])
    for package in ("textcnn_model", "textcnn_export", "textcnn_service"):
        logging.getLogger(package).setLevel(logging.INFO)
