"""Notice that a bundle has been replaced on disk, and have the new one swapped in."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from textcnn_model.bundle.files import CONFIG_FILE, FILE_NAMES, WEIGHTS_FILE, Bundle
from textcnn_model.errors import BundleError, StoreError, TextCNNError
from textcnn_model.paths import STORES_AND_HUB, location
from textcnn_model.stores.client import may_retry
from textcnn_model.stores.hub import HubPath
from textcnn_model.stores.path import StorePath
from textcnn_service.server.telemetry.shared_metrics import SharedMetrics, record_reload

logger = logging.getLogger(__name__)

Stamp = list[object]
Swap = Callable[[Bundle], Awaitable[None]]
Result = TypeVar("Result")

_POLL_SECONDS = 0.5  # Polling works through symlinks, mounted volumes and network drives, where notifications do not.
_SECONDS_BETWEEN_LOOKS: dict[type, float] = {StorePath: 5, HubPath: 60}  # Each look is a request, which may be billed.
# Waiting for a store that is away would hold up the other models, and the next look tries again.
_loader = ThreadPoolExecutor(1, "reloading", may_retry.set, (False,))


async def on_loader_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    """A stalled drive must not stall the event loop. On a single thread, each load reuses the last one's memory."""
    return await asyncio.get_running_loop().run_in_executor(_loader, function, *arguments)


class ModelFolder:
    def __init__(self, path: str) -> None:
        self._path = location(path, STORES_AND_HUB)
        self._seconds_between_looks = _SECONDS_BETWEEN_LOOKS.get(type(self._path), 0)
        self._next_look = time.monotonic() + self._seconds_between_looks
        self._tried: Stamp = []
        self._previous = self._tried

    def open(self) -> Bundle:
        try:  # Before the files are read, so that no change is missed.
            self._tried = self._previous = self._stamp()
        except StoreError as error:
            raise StoreError(f"cannot read {self._path}: {error}") from None
        bundle = Bundle.open(self._path)
        self._name, self._version = bundle.name, bundle.version
        return bundle

    async def has_new_files(self) -> bool:
        """Whether they have changed since the last attempt to load them, and stopped changing."""
        if self._tried == self._previous and time.monotonic() < self._next_look:
            return False
        try:
            previous, self._previous = self._previous, await on_loader_thread(self._stamp)
        except StoreError as error:
            logger.warning("Cannot look for a new version of %s: %s", self._name, error, extra={"model": self._name})
            self._previous = self._tried
            return False
        finally:
            self._next_look = time.monotonic() + self._seconds_between_looks
        return self._tried != self._previous == previous

    async def reload(self, swap: Swap) -> bool:
        before, self._tried = self._tried, self._previous
        name, old = self._name, self._version
        try:
            bundle = await on_loader_thread(self._open_complete)
            await swap(bundle)
        except Exception as error:  # Whatever is wrong with the new one, the old one still works.
            if isinstance(error, StoreError):  # The new one may be fine, so the next look tries it again.
                self._tried = self._previous = before
            facts = {"model": name, "version": old}
            message = "Cannot reload %s, so version %s goes on serving: %s"
            logger.error(message, name, old, error, exc_info=not isinstance(error, TextCNNError), extra=facts)
            return False
        self._version = new = bundle.version
        logger.info("Reloaded %s: version %s replaces %s", name, new, old, extra={"model": name, "version": new})
        return True

    def _open_complete(self) -> Bundle:
        """The weights are optional, but a wrong checksum means that the folder is still being copied."""
        bundle = Bundle.open(self._path)
        if WEIGHTS_FILE in bundle.config.checksums and WEIGHTS_FILE in bundle.files:
            bundle.read(WEIGHTS_FILE)
        return bundle

    def _stamp(self) -> Stamp:
        """Changes whenever the bundle does."""
        stamp: Stamp = []
        if isinstance(self._path, HubPath):  # A commit there changes all the files at once.
            with suppress(FileNotFoundError):
                stamp.append((self._path / CONFIG_FILE).read_bytes())
            return stamp
        files = self._path.iterdir() if isinstance(self._path, StorePath) else map(self._path.joinpath, FILE_NAMES)
        for file in sorted(each for each in files if each.name in FILE_NAMES):
            with suppress(OSError):
                status = file.stat()
                stamp.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return stamp


def open_all(folders: Sequence[ModelFolder]) -> list[Bundle]:
    bundles = [folder.open() for folder in folders]
    [(name, count)] = Counter(bundle.name for bundle in bundles).most_common(1)
    if count > 1:
        raise BundleError(f"two models are named {name!r}; rename one of the folders")
    return bundles


async def keep_current(folders: Sequence[ModelFolder], swap: Swap, shared_metrics: SharedMetrics) -> None:
    """Never returns. Models are reloaded one at a time, to limit memory."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        for index, folder in enumerate(folders):
            if await folder.has_new_files():
                record_reload(shared_metrics, index, await folder.reload(swap))
