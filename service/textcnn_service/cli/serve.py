"""`textcnn serve`"""

import sys
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from textcnn_service.cli import options
from textcnn_service.extras import require_extra
from textcnn_service.server.core.keys import read_keys
from textcnn_service.server.settings import DEFAULTS, DEMO, LogFormat, ServerSettings

_option = partial(click.option, show_envvar=True)
_SECONDS = click.FloatRange(min=0, min_open=True)
_FILE = click.Path(exists=True, dir_okay=False)


@click.command(context_settings={"auto_envvar_prefix": "TEXTCNN"})
@click.argument("models", nargs=-1, type=options.MODEL, envvar="TEXTCNN_MODELS")
@_option("--host", default=DEFAULTS.host, help="The address to listen on. Give :: to let other machines connect.")
@_option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULTS.port, help="The HTTP port. Give 0 to pick a free one."
)
@_option("--grpc-port", type=click.IntRange(0, 65535), help="Also serve gRPC, on this port.")
@_option(
    "--workers",
    type=options.POSITIVE,
    show_default="one for each core, up to 8",
    help="The number of worker processes. More than one needs Linux.",
)
@options.device
@_option(
    "--queue-texts",
    type=options.POSITIVE,
    default=DEFAULTS.queue_texts,
    help="How many texts may wait for each model in each worker.",
)
@_option(
    "--timeout",
    type=_SECONDS,
    default=DEFAULTS.timeout,
    help="How many seconds a request may take to arrive, wait in the queue, or delay a shutdown.",
)
@_option(
    "--keep-alive",
    type=options.POSITIVE,
    default=DEFAULTS.keep_alive,
    help="How many seconds an idle connection stays open. Keep it above your load balancer's idle timeout.",
)
@_option(
    "--drain-seconds",
    type=click.FloatRange(min=0),
    default=DEFAULTS.drain_seconds,
    help="How long to keep serving after SIGTERM, while /readyz reports that the server is not ready.",
)
@_option("--reload/--no-reload", default=DEFAULTS.reload, help="Load a model again when its files change.")
@_option(
    "--drift-window",
    type=_SECONDS,
    default=DEFAULTS.drift_window,
    help="How many seconds of recent traffic the drift metric covers.",
)
@_option(
    "--cors-origin",
    "cors_origins",
    multiple=True,
    envvar="TEXTCNN_CORS_ORIGIN",
    metavar="ORIGIN",
    help="Let pages from this origin, such as https://example.com, call the server. Can be repeated.",
)
@_option(
    "--root-path", default=DEFAULTS.root_path, metavar="PREFIX", help="The prefix that a proxy removes from paths."
)
@_option(
    "--api-keys",
    metavar="KEY,...",
    help="Require one of these keys. Prefer the variable, because other users can see a command line.",
)
@_option("--api-key-file", type=_FILE, help="A file with one API key on each line.")
@_option(
    "--log-format",
    type=click.Choice(get_args(LogFormat)),
    default=DEFAULTS.log_format,
    help="auto writes text to a terminal, and JSON to anything else.",
)
@_option("--access-log", is_flag=True, help="Log each request. Its texts are never logged.")
@_option("--ssl-certfile", type=_FILE, help="Serve HTTPS with this certificate.")
@_option("--ssl-keyfile", type=_FILE, help="The private key, if it is not in the certificate's file.")
@_option("--ssl-keyfile-password", help="The password of the private key.")
@_option("--ssl-ca-certs", type=_FILE, help="The certificate authorities that sign client certificates.")
@_option(
    "--ssl-cert-reqs",
    type=click.IntRange(0, 2),
    default=0,
    help="Give 1 to accept client certificates, or 2 to require them.",
)
@_option("--ssl-ciphers", help="The ciphers to allow, in OpenSSL's format.")
def serve(models: tuple[Path, ...], api_keys: str | None, api_key_file: str | None, **choices: Any) -> None:
    """Serve models over HTTP.

    If you give no MODELS and TEXTCNN_MODELS is not set, it serves a demo that sorts questions to a bank.

    \b
    Example:
      textcnn serve my-model --port 8000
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
