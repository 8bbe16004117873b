"""`textcnn serve`"""

import sys
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from textcnn_service.cli import options
from textcnn_service.extras import require_extra
from textcnn_service.server.core.keys import read_keys
from textcnn_service.server.settings import DEFAULTS, LogFormat, ServerSettings

DEMO = Path(__file__).parent.parent / "demo"

_option = partial(click.option, show_envvar=True)
_SECONDS = click.FloatRange(min=0, min_open=True)
_FILE = click.Path(exists=True, dir_okay=False)


@click.command(context_settings={"auto_envvar_prefix": "TEXTCNN"})
@click.argument("models", nargs=-1, type=options.MODEL, envvar="TEXTCNN_MODELS")
@_option("--host", default=DEFAULTS.host, help=":: lets other machines connect, over IPv4 and IPv6.")
@_option("--port", type=click.IntRange(0, 65535), default=DEFAULTS.port, help="0 picks a free one.")
@_option("--grpc-port", type=click.IntRange(0, 65535), help="Also serve the Open Inference Protocol over gRPC.")
@_option(
    "--workers",
    type=options.POSITIVE,
    show_default="what cores and memory allow, up to 8",
    help="Processes. More than one needs Linux.",
)
@options.device
@_option("--queue-texts", type=options.POSITIVE, default=DEFAULTS.queue_texts, help="Texts that may wait, in a worker.")
@_option(
    "--timeout",
    type=_SECONDS,
    default=DEFAULTS.timeout,
    help="Seconds that a request may take to arrive, may wait in the queue, or may delay shutdown.",
)
@_option(
    "--keep-alive",
    type=options.POSITIVE,
    default=DEFAULTS.keep_alive,
    help="Seconds that an idle connection stays open. Keep it above your load balancer's.",
)
@_option(
    "--drain-seconds",
    type=click.FloatRange(min=0),
    default=DEFAULTS.drain_seconds,
    help="How long to go on serving after SIGTERM, while /readyz fails.",
)
@_option("--reload/--no-reload", default=DEFAULTS.reload, help="Swap in a model whose folder is replaced.")
@_option(
    "--drift-window", type=_SECONDS, default=DEFAULTS.drift_window, help="Seconds of traffic that count as recent."
)
@_option(
    "--cors-origin",
    "cors_origins",
    multiple=True,
    envvar="TEXTCNN_CORS_ORIGIN",
    metavar="ORIGIN",
    help="Let pages from this origin, such as https://example.com, call the server. May be repeated.",
)
@_option("--root-path", default=DEFAULTS.root_path, metavar="PREFIX", help="The prefix that a proxy strips from paths.")
@_option("--api-keys", metavar="KEY,...", help="Require one of these. Use the variable: others can see a command line.")
@_option("--api-key-file", type=_FILE, help="More keys, one a line.")
@_option(
    "--log-format",
    type=click.Choice(get_args(LogFormat)),
    default=DEFAULTS.log_format,
    help="auto is text on a terminal, and otherwise JSON.",
)
@_option("--access-log", is_flag=True, help="Log each request, never with its texts.")
@_option("--ssl-certfile", type=_FILE, help="Serve HTTPS with this certificate.")
@_option("--ssl-keyfile", type=_FILE, help="Its private key, unless that is in the same file.")
@_option("--ssl-keyfile-password", help="The key's password.")
@_option("--ssl-ca-certs", type=_FILE, help="The authorities that sign clients' certificates.")
@_option("--ssl-cert-reqs", type=click.IntRange(0, 2), default=0, help="Clients' certificates: 1 optional, 2 required.")
@_option("--ssl-ciphers", help="In OpenSSL's format.")
def serve(models: tuple[Path, ...], api_keys: str | None, api_key_file: str | None, **choices: Any) -> None:
    """Serve models over HTTP.

    With no MODELS (and no TEXTCNN_MODELS), serves a demo that sorts questions to a bank into 77 intents.
    """
    for name, value in choices.items():
        if name.startswith("ssl_") and value and not choices["ssl_certfile"]:
            raise click.UsageError(f"{options.flag_of(name)} needs --ssl-certfile")
    # macOS can lose a connection that is closed just after it is passed to a worker, and has no memfd or SEQPACKET.
    if (choices["workers"] or 1) > 1 and sys.platform != "linux":
        raise click.UsageError("more than one worker needs Linux; leave out --workers")
    if choices["grpc_port"] is not None:
        require_extra("grpc", "--grpc-port", "grpc", "open_inference")
        if unsupported := next(filter(choices.get, ("ssl_keyfile_password", "ssl_ciphers")), None):
            raise click.UsageError(f"{options.flag_of(unsupported)} cannot be applied to --grpc-port")
    folders = tuple(map(str, models or [DEMO]))
    settings = ServerSettings(models=folders, api_keys=read_keys(api_keys, api_key_file), **choices)

    from textcnn_service.server.processes.run import run

    run(settings)
