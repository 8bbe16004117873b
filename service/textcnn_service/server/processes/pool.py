"""Worker processes: started, handed connections, and replaced when they die.

Left to accept from a shared port, one worker takes a whole burst of long-lived connections. So the supervisor accepts
them, and passes each to the worker that has the fewest. After that it plays no part in a request.
"""

import asyncio
import logging
import os
import socket
import sys
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec

from textcnn_service.server.errors import StartError
from textcnn_service.server.metrics.ledger import create_shared_ledger, open_ledger, vacate
from textcnn_service.server.processes import channel
from textcnn_service.server.settings import Settings

logger = logging.getLogger(__name__)

_RETRY_HAND_OVER_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 30


class _Child:
    def __init__(self, process: asyncio.subprocess.Process, link: socket.socket) -> None:
        self.process, self.link = process, link
        self.connections = 0
        self.was_ready = False

    def dismiss(self) -> None:
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_WR)


class Pool:
    def __init__(self, settings: Settings, size: int) -> None:
        self._settings, self._size = settings, size
        self._ledger_descriptor = create_shared_ledger(size, len(settings.models))
        self._ledger = open_ledger(self._ledger_descriptor, len(settings.models))
        self._children: set[_Child] = set()
        self._serving: list[_Child] = []  # The one longest without a new connection comes first.
        self._unassigned: deque[socket.socket] = deque()
        self._keepers: list[asyncio.Task[None]] = []
        self._started = asyncio.Event()
        self._draining = False

    async def start(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_filled(row)) for row in range(self._size)]
        await self._unless_broken(asyncio.create_task(self._started.wait()))

    async def watch(self) -> None:
        """Never returns, but raises if no worker is left and none can start."""
        await self._unless_broken(asyncio.get_running_loop().create_future())

    def adopt(self, connection: socket.socket) -> None:
        self._unassigned.append(connection)
        if len(self._unassigned) == 1:
            self._hand_over()

    def drain(self) -> None:
        self._draining = True
        for child in self._serving:
            self._order_drain(child)

    async def stop(self, patience: float) -> None:
        self._draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while self._unassigned and self._serving:
                    await asyncio.sleep(_RETRY_HAND_OVER_SECONDS)
                for child in self._children:
                    child.dismiss()
                await asyncio.gather(*(child.process.wait() for child in self._children if child.was_ready))
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _unless_broken(self, wanted: asyncio.Future[Any]) -> None:
        try:
            done, _ = await asyncio.wait([wanted, *self._keepers], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            wanted.cancel()

    def _hand_over(self) -> None:
        while self._unassigned:
            if not any(self._offer(child) for child in sorted(self._serving, key=lambda each: each.connections)):
                asyncio.get_running_loop().call_later(_RETRY_HAND_OVER_SECONDS, self._hand_over)
                return
            self._unassigned.popleft().close()

    def _offer(self, child: _Child) -> bool:
        try:
            socket.send_fds(child.link, [channel.CONNECTION], [self._unassigned[0].fileno()])
        except OSError:  # It is behind, or has just died.
            return False
        child.connections += 1
        self._serving.remove(child)
        self._serving.append(child)
        return True

    def _order_drain(self, child: _Child) -> None:
        try:
            child.link.send(channel.DRAIN)
        except BlockingIOError:
            asyncio.get_running_loop().call_later(_RETRY_HAND_OVER_SECONDS, self._order_drain, child)
        except OSError:
            pass  # It has gone.

    async def _keep_filled(self, row: int) -> None:
        pause = 0
        while True:
            failure = await self._run_one(row)
            if self._draining:
                await asyncio.Event().wait()
            if failure and not (self._started.is_set() and self._serving):
                raise StartError(failure)
            pause = min(2 * pause + 1, _LONGEST_PAUSE_SECONDS) if failure else 0
            if failure:
                logger.error("A new worker did not start, and will be tried again in %d s: %s", pause, failure)
            await asyncio.sleep(pause)

    async def _run_one(self, row: int) -> str | None:
        """A worker's whole life. Returns why it never served, if it did not."""
        child = await self._spawn(row)
        self._children.add(child)
        try:
            last_words = await self._listen_to(child)
            self._withdraw(child)
            status = await child.process.wait()
        finally:
            with suppress(ProcessLookupError):
                child.process.kill()
            await child.process.wait()
            self._children.remove(child)
            child.link.close()
            vacate(self._ledger, row)
        if not child.was_ready:
            return last_words or f"a worker ended with status {status} while loading"
        if not self._draining:
            logger.warning("Worker %d ended with status %d, and is being replaced", child.process.pid, status)
        return None

    async def _spawn(self, row: int) -> _Child:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            assignment = channel.Assignment(self._settings, theirs.fileno(), self._ledger_descriptor, row, os.getpid())
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.child"),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=(assignment.channel, assignment.ledger),
                start_new_session=True,  # Ctrl-C is for the supervisor alone.
            )
        assert process.stdin is not None
        process.stdin.write(msgspec.json.encode(assignment))
        process.stdin.close()
        return _Child(process, ours)

    async def _listen_to(self, child: _Child) -> str:
        """Until it ends. Returns what it said if it could not start."""

        async def receive() -> bytes:
            with suppress(ConnectionError):
                return await asyncio.get_running_loop().sock_recv(child.link, 2**16)
            return b""

        if not (news := await receive()).startswith(channel.READY):
            return news.removeprefix(channel.FAILED).decode(errors="replace")
        child.was_ready = True
        self._serving.append(child)
        if len(self._serving) == self._size:
            self._started.set()
        if self._draining:
            self._order_drain(child)
        while news:
            child.connections -= news.count(channel.CLOSED)
            if channel.LEAVING in news:
                # If the whole group was signalled, our own signal is on its way, and the worker is needed to drain.
                await asyncio.sleep(0.1)
                if not self._draining:
                    self._withdraw(child)
                    child.dismiss()
            news = await receive()
        return ""

    def _withdraw(self, child: _Child) -> None:
        if child in self._serving:
            self._serving.remove(child)
