"""A server's life: load, open the port, serve, drain, stop."""

import asyncio
import logging
import signal
import socket
import sys
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol

import msgspec

from textcnn_model.bundle import Bundle
from textcnn_model.errors import BundleError
from textcnn_service.server.errors import StartError
from textcnn_service.server.logs import configure_logs
from textcnn_service.server.memory import collect_rarely
from textcnn_service.server.metrics.ledger import private_ledger
from textcnn_service.server.processes.listener import Listener
from textcnn_service.server.processes.loop import run_loop
from textcnn_service.server.processes.pool import Pool
from textcnn_service.server.processes.sizing import default_workers
from textcnn_service.server.settings import Settings, address

logger = logging.getLogger(__name__)

_PATIENCE_AFTER_CTRL_C = 1


class Workers(Protocol):
    """One worker in this process, or a pool of them."""

    async def start(self) -> None: ...
    async def watch(self) -> None: ...
    def adopt(self, connection: socket.socket) -> None: ...
    def drain(self) -> None: ...
    async def stop(self, patience: float) -> None:
        """May be called again, to cut short or clear up after an earlier call."""


def run(settings: Settings) -> None:
    collect_rarely()
    configure_logs(settings.log_format)
    bundles = [Bundle.open(folder) for folder in settings.models]
    [(name, count)] = Counter(bundle.name for bundle in bundles).most_common(1)
    if count > 1:
        raise BundleError(f"two models are named {name!r}; rename one of the folders")
    size = settings.workers or default_workers(bundles, settings.device)
    _allow_many_connections()
    listener = Listener(settings.host, settings.port)
    try:
        run_loop(_serve(_with_grpc_port(settings, listener), listener, size))
    finally:
        listener.release()


def _with_grpc_port(settings: Settings, listener: Listener) -> Settings:
    """Workers share that port, and would as gladly share it with another server, so see first that it is free."""
    if settings.grpc_port is None:
        return settings
    if settings.grpc_port == listener.port:
        raise StartError(f"HTTP is on port {listener.port}; choose another --grpc-port")
    trial = Listener(settings.host, settings.grpc_port, option="--grpc-port")
    trial.release()
    return msgspec.structs.replace(settings, grpc_port=trial.port)


async def _serve(settings: Settings, listener: Listener, size: int) -> None:
    signals = _Signals()
    workers = _workers(settings, size)
    try:
        await signals.until_any(workers.start())
        if signals.any.is_set():
            return
        listener.open(workers.adopt)
        if settings.grpc_port:
            facts = {"address": address(settings.host, settings.grpc_port)}
            logger.info("gRPC is on %(address)s", facts, extra=facts)
        url = f"http{'s' * bool(settings.ssl_certfile)}://{address(settings.host, listener.port)}"
        logger.info("%d worker%s running on %s (try it at /ui)", size, "s" * (size > 1), url, extra={"url": url})
        await signals.until_any(workers.watch())
        logger.info("Stopping")
        workers.drain()
        await signals.until_interrupt(asyncio.sleep(settings.drain_seconds))
        listener.close()
        await signals.until_interrupt(workers.stop(settings.timeout))
    finally:
        await workers.stop(_PATIENCE_AFTER_CTRL_C)


def _workers(settings: Settings, size: int) -> Workers:
    if size > 1:
        return Pool(settings, size)
    from textcnn_service.server.worker import Worker  # A supervisor is spared onnxruntime and FastAPI.

    return Worker(settings, private_ledger(len(settings.models)))


class _Signals:
    def __init__(self) -> None:
        self.any, self._interrupt = asyncio.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: loop.call_soon_threadsafe(self._note, received))

    async def until_any(self, work: Awaitable[None]) -> None:
        await _until(self.any, work)

    async def until_interrupt(self, work: Awaitable[None]) -> None:
        await _until(self._interrupt, work)

    def _note(self, number: int) -> None:
        self.any.set()
        if number == signal.SIGINT:
            self._interrupt.set()


async def _until(event: asyncio.Event, work: Awaitable[None]) -> None:
    working, waiting = asyncio.ensure_future(work), asyncio.create_task(event.wait())
    await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    if not working.cancel():
        working.result()


def _allow_many_connections() -> None:
    """Many shells and service managers start a process with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2**16, hard if hard > 0 else 2**16)), hard))
