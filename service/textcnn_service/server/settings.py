"""A server's settings. Each field is an option of `serve`, and a `TEXTCNN_*` variable."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from textcnn_model.bundle.config import Device
from textcnn_service.server.errors import StartError

LogFormat = Literal["auto", "json", "text"]
# Callers then reconnect now and again, which spreads them over workers and pods that have come since.
CONNECTION_MAX_AGE = 120
DEMO = Path(__file__).parent.parent / "demo"  # Served when no model is given.


class ServerSettings(msgspec.Struct, frozen=True, kw_only=True):
    models: tuple[str, ...]
    host: str = "127.0.0.1"
    port: int = 8000
    grpc_port: int | None = None
    workers: int | None = None
    device: Device = "auto"
    queue_texts: int = 50_000
    timeout: float = 30
    keep_alive: int = 75
    drain_seconds: float = 5
    reload: bool = True
    drift_window: float = 300
    cors_origins: tuple[str, ...] = ()
    root_path: str = ""
    api_keys: tuple[str, ...] = ()
    log_format: LogFormat = "auto"
    access_log: bool = False
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_keyfile_password: str | None = None
    ssl_ca_certs: str | None = None
    ssl_cert_reqs: int = 0
    ssl_ciphers: str | None = None

    def __post_init__(self) -> None:
        if not (self.queue_texts > 0 and self.timeout > 0 and self.drift_window > 0):
            raise StartError("queue_texts, timeout and drift_window must each be above 0")
        for origin in self.cors_origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+", origin):  # As a browser writes it.
                raise StartError(f"{origin!r} is not an origin; write it like https://example.com, with no path")
        if not re.fullmatch(r"(/[\w.~-]+)*", self.root_path, re.ASCII):
            raise StartError(f"{self.root_path!r} is not a root path; write it like /nlp, with no slash at the end")


DEFAULTS = ServerSettings(models=())


def address(host: str, port: int | None) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
