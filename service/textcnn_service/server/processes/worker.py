"""Everything that one process needs to answer requests, on connections that it is handed."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable

from textcnn_service.server.core import heap
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.core.tasks import BackgroundTasks
from textcnn_service.server.http.app import app_to_serve
from textcnn_service.server.http.server import HttpServer

logger = logging.getLogger(__name__)

# While a large request runs on a thread, a small one waits this long for the GIL, about a dozen times.
_SWITCH_SECONDS = 0.001


class Worker:
    def __init__(self, service: InferenceService) -> None:
        self._service, self.shared_metrics, self.reload = service, service.shared_metrics, service.reload
        self._http = HttpServer(app_to_serve(service), service.settings)
        self._grpc = None
        if service.settings.grpc_port is not None:
            from textcnn_service.server.grpc.server import GrpcServer  # An extra.

            self._grpc = GrpcServer(service)
        self._tasks = BackgroundTasks()
        self.on_connection_lost: Callable[[], None] = lambda: None

    async def start(self) -> None:
        if self._grpc:
            await self._grpc.start()
        self._tasks.start(self._http.keep_time())
        self._tasks.start(self._service.housekeeping())
        for model in self._service.classifiers():
            facts = {"model": model.name, "version": model.version, "provider": model.provider}
            logger.info("Serving %(model)s (version %(version)s) on %(provider)s", facts, extra=facts)
        heap.freeze()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._service.metrics.mark_serving()

    async def watch(self) -> None:
        await asyncio.Event().wait()

    def adopt(self, connection: socket.socket) -> None:
        self._tasks.start(self._http.serve(connection)).add_done_callback(lambda _: self.on_connection_lost())

    def drain(self) -> None:
        """Fail the readiness probe, and have each connection's next reply close it."""
        self._service.is_draining = True
        self._http.drain()

    async def stop(self, grace_seconds: float) -> None:
        """Finish the requests in flight, for as long as `grace_seconds` allows."""
        self.drain()
        await asyncio.gather(*(server.stop(grace_seconds) for server in (self._http, self._grpc) if server))
