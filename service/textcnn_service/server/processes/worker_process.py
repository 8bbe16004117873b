"""One worker, as its supervisor sees it."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import msgspec

from textcnn_service.server.processes import channel
from textcnn_service.server.processes.snapshot import Snapshot
from textcnn_service.server.settings import ServerSettings

logger = logging.getLogger(__name__)

RETRY_SEND_SECONDS = 0.005
_MAX_SILENT_SECONDS = 20
_MAX_LOADING_SECONDS = 600


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, link: socket.socket, versions: dict[str, str]) -> None:
        self.process, self._link = process, link
        self.versions = versions  # By model name.
        self.connections = 0
        self.on_leaving: Callable[[], object] = lambda: None
        self._is_loading = True
        self._silent_seconds = self._loading_seconds = 0
        self._load_failure: asyncio.Future[str | None] = asyncio.Future()
        asyncio.get_running_loop().add_reader(link.fileno(), self._read_messages)

    @classmethod
    async def spawn(
        cls, settings: ServerSettings, snapshots: Sequence[Snapshot], shared_metrics: int, row: int
    ) -> Self:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        descriptors = [snapshot.descriptor for snapshot in snapshots]
        with ours, theirs:
            assignment = channel.Assignment(settings, descriptors, theirs.fileno(), shared_metrics, row, os.getpid())
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.child"),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=(assignment.channel, shared_metrics, *descriptors),
                start_new_session=True,  # Ctrl-C is for the supervisor alone.
            )
            assert process.stdin is not None
            process.stdin.write(msgspec.json.encode(assignment))
            process.stdin.close()
            link = socket.socket(fileno=ours.detach())
        link.setblocking(False)
        return cls(process, link, {snapshot.name: snapshot.version for snapshot in snapshots})

    @property
    def is_late(self) -> bool:
        """Whether it has missed a heartbeat."""
        return self._silent_seconds > 2 * channel.HEARTBEAT_SECONDS

    async def load_failure(self) -> str | None:
        """Wait until it has loaded its models. Returns the reason if it could not."""
        return await asyncio.shield(self._load_failure)

    async def reload(self, snapshot: Snapshot) -> str | None:
        """Returns the reason if the old version is still serving."""
        self._load_failure = asyncio.Future()
        while not self.send(channel.RELOAD, snapshot.descriptor) and self.process.returncode is None:
            await asyncio.sleep(RETRY_SEND_SECONDS)
        if self.process.returncode is not None:
            self._note_end()
        if not (failure := await self.load_failure()):
            self.versions[snapshot.name] = snapshot.version
        return failure

    def send(self, message: bytes, *descriptors: int) -> bool:
        try:
            socket.send_fds(self._link, [message], descriptors)
        except OSError:  # It is behind, or has just died.
            return False
        return True

    def drain(self) -> None:
        if not self.send(channel.DRAIN) and self.process.returncode is None:
            asyncio.get_running_loop().call_later(RETRY_SEND_SECONDS, self.drain)

    def dismiss(self) -> None:
        """It finishes the requests in flight, and exits."""
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    async def watch(self) -> None:
        """Wait until it ends, and kill it if it freezes. Cancelling this kills it too."""
        try:
            while self.process.returncode is None and not self._is_frozen():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.process.wait(), 1)
                # Counting checks, and not reading a clock, leaves out any time that the whole machine was suspended.
                self._silent_seconds += 1
                self._loading_seconds = self._loading_seconds + 1 if self._is_loading else 0
            if self.process.returncode is None:
                logger.error("Worker %d has stopped responding, and will be killed", self.process.pid)
        finally:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()
            self._read_messages()
            asyncio.get_running_loop().remove_reader(self._link.fileno())
            self._link.close()
            self._note_end()

    def _is_frozen(self) -> bool:
        if self._loading_seconds > _MAX_LOADING_SECONDS:
            return True
        # Loading can hold the interpreter's lock for a long time, so silence then proves nothing.
        return self._silent_seconds > _MAX_SILENT_SECONDS and (not self._is_loading or self._is_stopped())

    def _is_stopped(self) -> bool:
        with suppress(ChildProcessError):
            return os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        return False

    def _read_messages(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while message := self._link.recv(channel.MAX_MESSAGE_BYTES):
                self._silent_seconds = 0
                match message[:1]:
                    case channel.CLOSED:
                        self.connections -= 1
                    case channel.LOADING:
                        self._is_loading = not self._load_failure.done()  # It may arrive late, if the link was full.
                    case channel.LOADED | channel.FAILED:
                        self._is_loading = False
                        self._load_failure.set_result(message[1:].decode(errors="replace") or None)
                    case channel.LEAVING:
                        self.on_leaving()
            asyncio.get_running_loop().remove_reader(self._link.fileno())

    def _note_end(self) -> None:
        if not self._load_failure.done():
            self._load_failure.set_result(f"a worker ended with status {self.process.returncode} while loading")
