"""`textcnn serve`"""

import logging
from pathlib import Path

import click

from textcnn_model.config import Device
from textcnn_service.cli import options

DEMO = Path(__file__).parent.parent / "demo"


@click.command(context_settings={"auto_envvar_prefix": "TEXTCNN"})
@click.argument("models", nargs=-1, type=options.PATH, envvar="TEXTCNN_MODELS")
@click.option("--host", default="127.0.0.1", show_envvar=True, help="0.0.0.0 lets other machines connect.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_envvar=True, help="0 picks a free one.")
@options.device
def serve(models: tuple[Path, ...], host: str, port: int, device: Device) -> None:
    """Serve models over HTTP.

    With no MODELS (and no TEXTCNN_MODELS), serves a demo that sorts questions to a bank into 77 intents.
    """
    from textcnn_service.server.run import run

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    run(models or [DEMO], host, port, device)
