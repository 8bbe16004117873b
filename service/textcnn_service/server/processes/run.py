"""A server's life: load, open the port, serve, drain, stop."""

import asyncio
import logging
import resource
import signal
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import uvloop

from textcnn_service.server.core.reloading import ModelFolder, keep_current, open_all
from textcnn_service.server.errors import StartError
from textcnn_service.server.processes.listener import Listener
from textcnn_service.server.processes.sizing import default_workers
from textcnn_service.server.processes.supervisor import Supervisor
from textcnn_service.server.settings import ServerSettings, address
from textcnn_service.server.telemetry.logs import configure_logs
from textcnn_service.server.telemetry.propagators import drop_missing_propagators
from textcnn_service.server.telemetry.shared_metrics import private_metrics

if TYPE_CHECKING:
    from textcnn_service.server.processes.worker import Worker

logger = logging.getLogger(__name__)

_GRACE_SECONDS_AFTER_CTRL_C = 1


def run(settings: ServerSettings) -> None:
    configure_logs(settings.log_format)
    drop_missing_propagators()
    _allow_many_connections()
    listener = Listener(settings.host, settings.port)
    try:
        uvloop.run(_serve(_with_grpc_port(settings, listener), listener))
    finally:
        listener.release()


def _with_grpc_port(settings: ServerSettings, listener: Listener) -> ServerSettings:
    """Workers bind that port with SO_REUSEPORT, which would hide a clash with another server. So check it first."""
    if settings.grpc_port is None:
        return settings
    if settings.grpc_port == listener.port:
        raise StartError(f"HTTP is on port {listener.port}; choose another --grpc-port")
    trial = Listener(settings.host, settings.grpc_port, option="--grpc-port")
    trial.release()
    return msgspec.structs.replace(settings, grpc_port=trial.port)


async def _serve(settings: ServerSettings, listener: Listener) -> None:
    signals = _Signals()
    folders = [ModelFolder(path) for path in settings.models]
    workers = _workers(settings, folders)
    try:
        await _until(signals.any, workers.start())
        if signals.any.is_set():
            return
        listener.open(workers.adopt)
        if settings.grpc_port:
            facts = {"address": address(settings.host, settings.grpc_port)}
            logger.info("gRPC is on %(address)s", facts, extra=facts)
        url = f"http{'s' * bool(settings.ssl_certfile)}://{address(settings.host, listener.port)}"
        size = len(workers.shared_metrics)
        logger.info("%d worker%s running on %s (try it at /ui)", size, "s" * (size > 1), url, extra={"url": url})
        reloading = [keep_current(folders, workers.reload, workers.shared_metrics)] if settings.reload else []
        await _until(signals.any, workers.watch(), *reloading)
        logger.info("Stopping")
        workers.drain()
        await _until(signals.interrupt, asyncio.sleep(settings.drain_seconds))
        listener.close()
        await _until(signals.interrupt, workers.stop(settings.timeout))
    finally:
        await workers.stop(_GRACE_SECONDS_AFTER_CTRL_C)  # This also finishes a stop that Ctrl-C interrupted.


def _workers(settings: ServerSettings, folders: Sequence[ModelFolder]) -> "Supervisor | Worker":
    bundles = open_all(folders)
    if (size := settings.workers or default_workers(bundles, settings.device)) > 1:
        return Supervisor(settings, bundles, size)
    # Imported here, as a supervisor needs no onnxruntime or FastAPI.
    from textcnn_service.server.core.service import InferenceService
    from textcnn_service.server.processes.worker import Worker

    return Worker(InferenceService(settings, bundles, private_metrics(len(bundles))))


class _Signals:
    def __init__(self) -> None:
        self.any, self.interrupt = asyncio.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: loop.call_soon_threadsafe(self._note, received))

    def _note(self, number: int) -> None:
        self.any.set()
        if number == signal.SIGINT:
            self.interrupt.set()


async def _until(event: asyncio.Event, *work: Awaitable[None]) -> None:
    """Wait for the event, or for any of the work to end. The rest is cancelled, and an exception is passed on."""
    tasks: list[asyncio.Future[Any]] = [*map(asyncio.ensure_future, work), asyncio.create_task(event.wait())]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        task.result()


def _allow_many_connections() -> None:
    """Many shells and service managers limit a process to 1,024 open files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2**16, hard if hard > 0 else 2**16)), hard))
