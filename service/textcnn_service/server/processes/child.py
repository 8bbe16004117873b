"""A worker under a supervisor. This module is its whole program."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import suppress

import msgspec

from textcnn_model.errors import TextCNNError
from textcnn_service.server.logs import configure_logs
from textcnn_service.server.metrics.ledger import open_ledger
from textcnn_service.server.processes import channel
from textcnn_service.server.processes.loop import run_loop
from textcnn_service.server.worker import Worker

_ORPHAN_PATIENCE = 2
_RETRY_SECONDS = 0.05


def main() -> None:
    assignment = msgspec.json.decode(sys.stdin.buffer.read(), type=channel.Assignment)
    settings = assignment.settings
    configure_logs(settings.log_format)
    with socket.socket(fileno=assignment.channel) as supervisor:
        ledger = open_ledger(assignment.ledger, len(settings.models))
        try:
            run_loop(_serve(Worker(settings, ledger, assignment.row, assignment.supervisor), supervisor, assignment))
        except TextCNNError as error:
            _tell(supervisor, channel.FAILED + str(error).encode(errors="replace"))
            sys.exit(1)


async def _serve(worker: Worker, supervisor: socket.socket, assignment: channel.Assignment) -> None:
    loop, dismissed = asyncio.get_running_loop(), asyncio.Event()

    def listen() -> None:
        with suppress(BlockingIOError):
            while not dismissed.is_set():
                _obey(worker, supervisor, dismissed)
            loop.remove_reader(supervisor)

    worker.on_connection_lost = lambda: _tell(supervisor, channel.CLOSED)
    await worker.start()
    supervisor.setblocking(False)
    loop.add_reader(supervisor, listen)
    loop.add_signal_handler(signal.SIGTERM, _tell, supervisor, channel.LEAVING)
    _tell(supervisor, channel.READY)
    await dismissed.wait()
    stopping = asyncio.create_task(worker.stop(assignment.settings.timeout))
    while not stopping.done() and os.getppid() == assignment.supervisor:
        await asyncio.wait([stopping], timeout=0.1)
    await asyncio.wait([stopping], timeout=_ORPHAN_PATIENCE)


def _obey(worker: Worker, supervisor: socket.socket, dismissed: asyncio.Event) -> None:
    try:
        order, descriptors, _, _ = socket.recv_fds(supervisor, 1, 1)
    except ConnectionError:
        order, descriptors = b"", []
    if descriptors:
        worker.adopt(socket.socket(fileno=descriptors[0]))
    elif order == channel.CONNECTION:  # This process has run out of descriptors, so the kernel closed it.
        _tell(supervisor, channel.CLOSED)
    elif order == channel.DRAIN:
        worker.drain()
    else:
        dismissed.set()


def _tell(supervisor: socket.socket, message: bytes) -> None:
    try:
        supervisor.sendall(message)
    except BlockingIOError:  # A lost message would skew the sharing of connections for good.
        asyncio.get_running_loop().call_later(_RETRY_SECONDS, _tell, supervisor, message)
    except OSError:
        pass  # It has gone.


if __name__ == "__main__":
    main()
