"""Worker processes: started, handed connections and models, and replaced when they die.

If workers shared a listening socket, one could accept a whole burst of long-lived connections. So the supervisor
accepts them, and passes each to the worker that has the fewest.

Workers never read a model's folder. They load the supervisor's snapshot of it, so that all serve the same version.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import BundleError
from textcnn_service.server.core.heap import return_free_memory
from textcnn_service.server.core.reloading import on_loader_thread
from textcnn_service.server.errors import StartError
from textcnn_service.server.processes import channel
from textcnn_service.server.processes.snapshot import Snapshot
from textcnn_service.server.processes.worker_process import RETRY_SEND_SECONDS, WorkerProcess
from textcnn_service.server.settings import ServerSettings
from textcnn_service.server.telemetry.shared_metrics import clear_gauges, create_shared_metrics, open_shared_metrics

logger = logging.getLogger(__name__)

_MAX_PAUSE_SECONDS = 30


class Supervisor:
    def __init__(self, settings: ServerSettings, bundles: Iterable[Bundle], size: int) -> None:
        self._settings, self._size = settings, size
        self._snapshots = {bundle.name: Snapshot.of(bundle) for bundle in bundles}
        return_free_memory()
        self._metrics_descriptor = create_shared_metrics(size, len(settings.models))
        self.shared_metrics = open_shared_metrics(self._metrics_descriptor, len(settings.models))
        self._ready: set[WorkerProcess] = set()
        self._serving: list[WorkerProcess] = []  # The one longest without a new connection comes first.
        self._unassigned: deque[socket.socket] = deque()
        self._slots: list[asyncio.Task[None]] = []
        self._started = asyncio.Event()
        self._draining = False

    async def start(self) -> None:
        self._slots = [asyncio.create_task(self._keep_running(row)) for row in range(self._size)]
        await self._wait_or_fail(asyncio.create_task(self._started.wait()))

    async def watch(self) -> None:
        """Never returns, but raises if no worker is left and none can start."""
        await self._wait_or_fail(asyncio.get_running_loop().create_future())

    def adopt(self, connection: socket.socket) -> None:
        self._unassigned.append(connection)
        if len(self._unassigned) == 1:
            self._hand_over()

    async def reload(self, bundle: Bundle) -> None:
        """If any worker loads it, it is the version in service, and a worker that could not load it is replaced."""
        snapshot = await on_loader_thread(Snapshot.of, bundle)
        return_free_memory()
        while not self._serving:
            await asyncio.sleep(0.1)

        async def reload_one(worker: WorkerProcess) -> str | None:
            if not (failure := await worker.reload(snapshot)):
                self._snapshots[snapshot.name] = snapshot
            return failure

        failures = await asyncio.gather(*map(reload_one, self._serving))
        if all(failures):
            raise BundleError(failures[0])
        for failure in filter(None, failures):
            logger.error("A worker did not reload %s, and will be replaced: %s", bundle.name, failure)
        for worker in list(filter(self._is_outdated, self._serving)):
            self._dismiss(worker)

    def drain(self) -> None:
        self._draining = True
        for worker in self._serving:
            worker.drain()

    async def stop(self, grace_seconds: float) -> None:
        self._draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                while self._unassigned and self._serving:
                    await asyncio.sleep(RETRY_SEND_SECONDS)
                for worker in self._ready:
                    self._dismiss(worker)
                await asyncio.gather(*(worker.process.wait() for worker in self._ready))
        for slot in self._slots:
            slot.cancel()
        await asyncio.gather(*self._slots, return_exceptions=True)

    async def _wait_or_fail(self, wanted: asyncio.Future[Any]) -> None:
        try:
            done, _ = await asyncio.wait([wanted, *self._slots], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            wanted.cancel()

    def _hand_over(self) -> None:
        while self._unassigned:
            if not any(map(self._offer, sorted(self._serving, key=lambda each: (each.is_late, each.connections)))):
                asyncio.get_running_loop().call_later(RETRY_SEND_SECONDS, self._hand_over)
                return
            self._unassigned.popleft().close()

    def _offer(self, worker: WorkerProcess) -> bool:
        if not worker.send(channel.CONNECTION, self._unassigned[0].fileno()):
            return False
        worker.connections += 1
        self._serving.remove(worker)
        self._serving.append(worker)
        return True

    async def _keep_running(self, row: int) -> None:
        pause = 0
        while True:
            failure = await self._run_one(row)
            if self._draining:
                await asyncio.Event().wait()
            if failure and not (self._started.is_set() and self._serving):
                raise StartError(failure)
            pause = min(2 * pause + 1, _MAX_PAUSE_SECONDS) if failure else 0
            if failure:
                logger.error("A new worker did not start, and will be tried again in %d s: %s", pause, failure)
            await asyncio.sleep(pause)

    async def _run_one(self, row: int) -> str | None:
        """Start a worker, and wait until it ends. Returns the reason if it failed to start."""
        try:
            worker = await WorkerProcess.spawn(
                self._settings, [*self._snapshots.values()], self._metrics_descriptor, row
            )
        except OSError as error:
            return f"cannot start a worker: {error.strerror}"
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(worker.watch())
                if failure := await worker.load_failure():
                    return failure
                self._admit(worker)
        finally:
            self._dismiss(worker)
            self._ready.discard(worker)
            clear_gauges(self.shared_metrics, row)
        if not self._draining:
            process = worker.process
            logger.warning("Worker %d ended with status %d, and is being replaced", process.pid, process.returncode)
        return None

    def _admit(self, worker: WorkerProcess) -> None:
        self._ready.add(worker)
        if self._is_outdated(worker):  # A model was reloaded while it started.
            worker.dismiss()
            return
        # Wait a moment: if every process was sent SIGTERM, the worker must stay for the drain.
        worker.on_leaving = lambda: asyncio.get_running_loop().call_later(0.1, self._let_leave, worker)
        self._serving.append(worker)
        if len(self._serving) == self._size:
            self._started.set()
        if self._draining:
            worker.drain()

    def _is_outdated(self, worker: WorkerProcess) -> bool:
        return worker.versions != {name: snapshot.version for name, snapshot in self._snapshots.items()}

    def _let_leave(self, worker: WorkerProcess) -> None:
        if not self._draining:
            self._dismiss(worker)

    def _dismiss(self, worker: WorkerProcess) -> None:
        if worker in self._serving:
            self._serving.remove(worker)
        worker.dismiss()
