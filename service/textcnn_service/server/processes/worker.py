"""Everything that one process needs to answer requests, on connections that it is handed."""

import asyncio
import logging
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

import tokenizers
import uvicorn
from fastapi import FastAPI

from textcnn_model.allowance import cpu_allowance
from textcnn_model.bundle import Bundle
from textcnn_model.classifier import Classifier
from textcnn_service.server.core import heap
from textcnn_service.server.core.keys import Keys
from textcnn_service.server.core.models import Models
from textcnn_service.server.core.reloading import on_loader_thread
from textcnn_service.server.core.tasks import BackgroundTasks, logging_failure
from textcnn_service.server.errors import StartError
from textcnn_service.server.http.api import create_api
from textcnn_service.server.http.app import App
from textcnn_service.server.http.body import MemoryLimiter
from textcnn_service.server.http.predict import PredictRoutes
from textcnn_service.server.http.protocol import Connection
from textcnn_service.server.settings import CONNECTION_MAX_AGE, ServerSettings
from textcnn_service.server.telemetry.collector import Collector
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.reporting import Reporting
from textcnn_service.server.telemetry.shared_metrics import SharedMetrics
from textcnn_service.server.telemetry.tracing import tracing_from_environment

logger = logging.getLogger(__name__)

# Beside a large job, a small request waits this long for the interpreter at each of a dozen steps.
_SWITCH_SECONDS = 0.001


class Worker:
    def __init__(
        self,
        settings: ServerSettings,
        bundles: Iterable[Bundle],
        shared_metrics: SharedMetrics,
        row: int = 0,
        supervisor: int | None = None,
    ) -> None:
        self._settings, self.shared_metrics = settings, shared_metrics
        self._metrics = Metrics(shared_metrics, row, settings.drift_window)
        classifiers = [self._load(bundle) for bundle in bundles]
        # On the CPU a worker has one core. A GPU needs every core tokenizing to keep it fed.
        tokenizers.set_max_threads(max(cpu_allowance() // (settings.workers or 1), 1) if classifiers[0].on_gpu else 1)
        self._models = models = Models(classifiers, self._metrics, settings)
        collector = Collector(shared_metrics, models.classifiers, supervisor)
        budget, keys = MemoryLimiter(), Keys(settings.api_keys) if settings.api_keys else None
        reporting = Reporting(self._metrics, tracing_from_environment(), settings.access_log)
        api = create_api(models, collector, self._is_draining, needs_key=keys is not None)
        self._app = App(PredictRoutes(models, budget), api, keys, reporting)
        self._rpc = None
        if settings.grpc_port is not None:
            from textcnn_service.server.grpc.server import GrpcServer  # An extra.

            self._rpc = GrpcServer(models, budget, keys, reporting, self._is_draining, settings)
        self._server: uvicorn.Server = uvicorn.Server(_uvicorn_config(api, settings))
        self._tasks = BackgroundTasks()
        self.on_connection_lost: Callable[[], None] = lambda: None

    async def start(self) -> None:
        self._server.lifespan = self._server.config.lifespan_class(self._server.config)
        await self._server.startup(sockets=[])
        await self._server.on_tick(0)
        if self._rpc:
            await self._rpc.start()
        self._tasks.start(self._keep_time())
        for model in self._models.classifiers():
            facts = {"model": model.name, "version": model.version, "provider": model.provider}
            logger.info("Serving %(model)s (version %(version)s) on %(provider)s", facts, extra=facts)
        heap.freeze()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._metrics.mark_serving()

    async def watch(self) -> None:
        await asyncio.Event().wait()

    def adopt(self, connection: socket.socket) -> None:
        self._tasks.start(self._serve(connection))

    async def reload(self, bundle: Bundle) -> None:
        """Load it beside the model of the same name, which serves until the swap."""
        try:
            self._models.batcher(bundle.name).serve(await on_loader_thread(self._load, bundle))
        finally:
            await on_loader_thread(heap.return_free_memory)

    def drain(self) -> None:
        """Fail the readiness probe, and have each connection's next reply close it."""
        self._server.server_state.lame_duck = True
        for connection in list(self._server.server_state.connections):
            connection.retire(within=0)

    async def stop(self, grace_seconds: float) -> None:
        """Finish the requests in flight, for as long as `grace_seconds` allows."""
        self.drain()
        await asyncio.gather(self._stop_http(grace_seconds), *([self._rpc.stop(grace_seconds)] if self._rpc else []))

    def _is_draining(self) -> bool:
        return self._server.server_state.lame_duck

    async def _stop_http(self, grace_seconds: float) -> None:
        await asyncio.sleep(0.05)  # For the connections just adopted to appear.
        if self._server.server_state.connections:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._server.shutdown(), grace_seconds)
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0.05)

    def _load(self, bundle: Bundle) -> Classifier:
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
            with logging_failure("Updating the Date header"):
                await self._server.on_tick(0)
            with logging_failure("Updating the metrics"):
                self._metrics.tick()
            with logging_failure("Releasing spare memory"):
                self._models.release_spare_memory()
            now = time.monotonic()
            for connection in list(self._server.server_state.connections):
                try:
                    cast(Connection, connection).check_progress(now, self._settings.timeout)
                except Exception:  # It could never time out, so it ends now.
                    logger.exception("A connection failed")
                    connection.transport.abort()


def _uvicorn_config(api: FastAPI, settings: ServerSettings) -> uvicorn.Config:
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
