"""A worker under a supervisor. This module is its whole program."""

import asyncio
import logging
import os
import signal
import socket
import sys

import msgspec
import uvloop

from textcnn_model.errors import TextCNNError
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.core.tasks import BackgroundTasks
from textcnn_service.server.processes import channel
from textcnn_service.server.processes.snapshot import Snapshot
from textcnn_service.server.processes.worker import Worker
from textcnn_service.server.telemetry.logs import configure_logs
from textcnn_service.server.telemetry.shared_metrics import open_shared_metrics

logger = logging.getLogger(f"{__package__}.child")

_ORPHAN_GRACE_SECONDS = 2
_RETRY_SECONDS = 0.05


def main() -> None:
    assignment = msgspec.json.decode(sys.stdin.buffer.read(), type=channel.Assignment)
    settings = assignment.settings
    configure_logs(settings.log_format)
    with socket.socket(fileno=assignment.channel) as link:
        shared_metrics = open_shared_metrics(assignment.shared_metrics, len(settings.models))
        try:
            bundles = (Snapshot(descriptor).bundle() for descriptor in assignment.snapshots)
            worker = Worker(InferenceService(settings, bundles, shared_metrics, assignment.row, assignment.supervisor))
            uvloop.run(_Child(worker, link, assignment).serve())
        except TextCNNError as error:
            _tell(link, _failure(error))
            sys.exit(1)


class _Child:
    def __init__(self, worker: Worker, link: socket.socket, assignment: channel.Assignment) -> None:
        self._worker, self._link, self._assignment = worker, link, assignment
        self._tasks = BackgroundTasks()
        self._dismissed = asyncio.Event()

    async def serve(self) -> None:
        self._worker.on_connection_lost = lambda: _tell(self._link, channel.CLOSED)
        await self._worker.start()
        self._link.setblocking(False)
        self._listen()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _tell, self._link, channel.LEAVING)
        _tell(self._link, channel.LOADED)
        stopping = self._tasks.start(self._stop_when_dismissed())
        # If the supervisor has died, requests in flight get only a short grace period.
        while not stopping.done() and os.getppid() == self._assignment.supervisor:
            _tell(self._link, channel.HEARTBEAT)
            await asyncio.wait([stopping], timeout=channel.HEARTBEAT_SECONDS)
        await asyncio.wait([stopping], timeout=_ORPHAN_GRACE_SECONDS)

    async def _stop_when_dismissed(self) -> None:
        await self._dismissed.wait()
        await self._worker.stop(self._assignment.settings.timeout)

    def _listen(self) -> None:
        asyncio.get_running_loop().add_reader(self._link.fileno(), self._read_messages)

    def _read_messages(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while not self._dismissed.is_set():
                # The kernel closes a connection that arrives when no descriptor is free, so check that one is.
                os.close(os.dup(self._link.fileno()))
                self._handle_message()
        except BlockingIOError:
            return
        except OSError as error:
            logger.error("Cannot accept connections for now: %s", error.strerror)
            loop.call_later(1, self._listen)
        loop.remove_reader(self._link.fileno())

    def _handle_message(self) -> None:
        try:
            kind, descriptors, _, _ = socket.recv_fds(self._link, 1, 1)
        except ConnectionError:
            kind, descriptors = b"", []
        match kind, descriptors:
            case channel.CONNECTION, [descriptor]:
                self._worker.adopt(socket.socket(fileno=descriptor))
            case channel.CONNECTION, []:  # Another thread took the last descriptor.
                logger.error("Dropped a connection: too many open files")
                _tell(self._link, channel.CLOSED)
            case channel.RELOAD, [descriptor]:
                self._tasks.start(self._reload(descriptor))
            case channel.RELOAD, []:
                _tell(self._link, channel.FAILED + b"too many open files")
            case channel.DRAIN, _:
                self._worker.drain()
            case _:
                self._dismissed.set()

    async def _reload(self, descriptor: int) -> None:
        _tell(self._link, channel.LOADING)
        try:
            await self._worker.reload(Snapshot(descriptor).bundle())
        except Exception as error:
            if not isinstance(error, TextCNNError):
                logger.exception("Loading a model failed")
            _tell(self._link, _failure(error))
        else:
            _tell(self._link, channel.LOADED)


def _failure(error: Exception) -> bytes:
    return (channel.FAILED + (str(error) or repr(error)).encode(errors="replace"))[: channel.MAX_MESSAGE_BYTES]


def _tell(link: socket.socket, message: bytes) -> None:
    try:
        link.send(message)
    except BlockingIOError:  # A lost message would skew the sharing of connections for good.
        if message != channel.HEARTBEAT:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, _tell, link, message)
    except OSError:
        pass  # The supervisor has gone.


if __name__ == "__main__":
    main()
