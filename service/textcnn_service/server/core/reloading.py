"""Notice that a bundle has been replaced on disk, and have the new one swapped in."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from textcnn_model.bundle.files import FILE_NAMES, WEIGHTS_FILE, Bundle
from textcnn_model.errors import BundleError, TextCNNError
from textcnn_service.server.telemetry.shared_metrics import SharedMetrics, record_reload

logger = logging.getLogger(__name__)

Stamp = list[tuple[int, ...] | None]
Swap = Callable[[Bundle], Awaitable[None]]
Result = TypeVar("Result")

_POLL_SECONDS = 0.5  # Polling works through symlinks, mounted volumes and network drives, where notifications do not.
_loader = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reloading")


async def on_loader_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    """A stalled drive must not stall the event loop. On a single thread, each load reuses the last one's memory."""
    return await asyncio.get_running_loop().run_in_executor(_loader, function, *arguments)


class ModelFolder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._tried = self._previous = self._stamp()  # Before the files are read, so that no change is missed.

    def open(self) -> Bundle:
        bundle = Bundle.open(self._path)
        self._name, self._version = bundle.name, bundle.version
        return bundle

    async def has_new_files(self) -> bool:
        """Whether they have changed since the last attempt to load them, and stopped changing."""
        previous, self._previous = self._previous, await on_loader_thread(self._stamp)
        return self._tried != self._previous == previous

    async def reload(self, swap: Swap) -> bool:
        self._tried = self._previous
        name, old = self._name, self._version
        try:
            bundle = await on_loader_thread(self._open_complete)
            await swap(bundle)
        except Exception as error:  # Whatever is wrong with the new one, the old one still works.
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
        for name in sorted(FILE_NAMES):
            try:
                status = Path(self._path, name).stat()
                stamp.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            except OSError:
                stamp.append(None)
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
