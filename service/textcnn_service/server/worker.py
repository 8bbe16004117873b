"""Everything that one process needs to answer requests, on connections that it is handed."""

import asyncio
import logging
import socket
import ssl
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

import tokenizers
import uvicorn
from fastapi import FastAPI

from textcnn_model.allowance import cpu_allowance
from textcnn_model.bundle import WEIGHTS_FILE, Bundle
from textcnn_model.classifier import Classifier
from textcnn_service.server import memory
from textcnn_service.server.api import create_api
from textcnn_service.server.app import App
from textcnn_service.server.body import Budget
from textcnn_service.server.errors import StartError
from textcnn_service.server.keys import Keys
from textcnn_service.server.metrics.exposition import Exposition
from textcnn_service.server.metrics.ledger import Rows
from textcnn_service.server.metrics.recording import Metrics
from textcnn_service.server.models import Models
from textcnn_service.server.predict import PredictRoutes
from textcnn_service.server.protocol import Connection
from textcnn_service.server.reloading import keep_current, stamp_of
from textcnn_service.server.reporting import Reporting
from textcnn_service.server.settings import CONNECTION_MAX_AGE, Settings
from textcnn_service.server.tracing import tracing_from_environment

logger = logging.getLogger(__name__)

# Beside a large job, a small request waits this long for the interpreter at each of a dozen steps.
_SWITCH_SECONDS = 0.001


class Worker:
    def __init__(self, settings: Settings, ledger: Rows, row: int = 0, supervisor: int | None = None) -> None:
        self._settings = settings
        self._stamps = [stamp_of(folder) for folder in settings.models]
        self._metrics = Metrics(ledger, row, settings.drift_window)
        classifiers = [Classifier.load(folder, settings.device, threads=1) for folder in settings.models]
        # On the CPU a worker has one core. A GPU needs every core tokenizing to keep it fed.
        tokenizers.set_max_threads(max(cpu_allowance() // (settings.workers or 1), 1) if classifiers[0].on_gpu else 1)
        self._models = models = Models(classifiers, self._metrics, settings)
        exposition = Exposition(ledger, models.classifiers, supervisor)
        budget, keys = Budget(), Keys(settings.api_keys) if settings.api_keys else None
        reporting = Reporting(self._metrics, tracing_from_environment(), settings.access_log)
        api = create_api(models, exposition, self._is_draining, needs_key=keys is not None)
        self._app = App(PredictRoutes(models, budget), api, keys, reporting)
        self._rpc = None
        if settings.grpc_port is not None:
            from textcnn_service.server.rpc import RpcServer  # An extra.

            self._rpc = RpcServer(models, budget, keys, reporting, self._is_draining, settings)
        self._server: uvicorn.Server = uvicorn.Server(_uvicorn_config(api, settings))
        self._tasks: set[asyncio.Task[None]] = set()
        self.on_connection_lost: Callable[[], None] = lambda: None

    async def start(self) -> None:
        self._server.lifespan = self._server.config.lifespan_class(self._server.config)
        await self._server.startup(sockets=[])
        await self._server.on_tick(0)
        if self._rpc:
            await self._rpc.start()
        self._run(self._keep_time())
        if self._settings.reload:
            each = zip(self._settings.models, self._stamps, self._models.names, self._metrics.models, strict=True)
            for folder, stamp, name, metrics in each:
                self._run(keep_current(folder, stamp, self._reload, self._models.batcher(name), metrics))
        for model in self._models.classifiers():
            facts = {"model": model.name, "version": model.version, "provider": model.provider}
            logger.info("Serving %(model)s (version %(version)s) on %(provider)s", facts, extra=facts)
        memory.settle()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._metrics.mark_serving()

    async def watch(self) -> None:
        await asyncio.Event().wait()

    def adopt(self, connection: socket.socket) -> None:
        self._run(self._serve(connection))

    def drain(self) -> None:
        """Fail the readiness probe, and have each connection's next reply close it."""
        self._server.server_state.lame_duck = True
        for connection in list(self._server.server_state.connections):
            connection.retire(within=0)

    async def stop(self, patience: float) -> None:
        """Finish the requests in flight, for as long as `patience` allows."""
        self.drain()
        await asyncio.gather(self._stop_http(patience), *([self._rpc.stop(patience)] if self._rpc else []))

    def _is_draining(self) -> bool:
        return self._server.server_state.lame_duck

    async def _stop_http(self, patience: float) -> None:
        await asyncio.sleep(0.05)  # For the connections just adopted to appear.
        if self._server.server_state.connections:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._server.shutdown(), patience)
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0.05)

    def _reload(self, folder: str) -> Classifier:
        """Serving needs no weights, but wrong ones show that a copy is not finished."""
        bundle = Bundle.open(folder)
        if WEIGHTS_FILE in bundle.config.checksums and (bundle.folder / WEIGHTS_FILE).exists():
            bundle.read(WEIGHTS_FILE)
        return Classifier(bundle, self._settings.device, threads=1)

    async def _serve(self, accepted: socket.socket) -> None:
        config = self._server.config
        connection = Connection(config, self._server.server_state, {})
        tls: dict[str, Any] = {"ssl": config.ssl, "ssl_handshake_timeout": self._settings.timeout} if config.ssl else {}
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted, **tls)
            await connection.serve(self._app.answer)
        except OSError:  # It hung up, or failed the TLS handshake.
            accepted.close()
        except Exception:
            logger.exception("A connection failed")
            connection.transport.abort()
        self.on_connection_lost()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._server.on_tick(0)  # The Date header.
            self._metrics.tick()
            self._models.release_spare_memory()
            now = time.monotonic()
            for connection in list(self._server.server_state.connections):
                cast(Connection, connection).check_progress(now, self._settings.timeout)

    def _run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _uvicorn_config(api: FastAPI, settings: Settings) -> uvicorn.Config:
    config = uvicorn.Config(
        api,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",  # Its warnings are about callers' mistakes, and they would let a caller fill the log.
        timeout_keep_alive=settings.keep_alive,
        limit_connection_max_age=CONNECTION_MAX_AGE,
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
        ssl_keyfile_password=settings.ssl_keyfile_password,
        ssl_ca_certs=settings.ssl_ca_certs,
        ssl_cert_reqs=settings.ssl_cert_reqs,
        ssl_ciphers=settings.ssl_ciphers,
        # Each of these costs time on every request, for nothing that this server uses.
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise StartError(f"cannot set up TLS ({error}); check the certificate, the key and its password") from error
    return config
