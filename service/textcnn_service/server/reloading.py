"""Notice that a bundle has been replaced on disk, and swap the new one in."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from textcnn_model.bundle import FILE_NAMES
from textcnn_model.classifier import Classifier
from textcnn_model.errors import TextCNNError
from textcnn_service.server.batcher import Batcher
from textcnn_service.server.memory import return_free_memory
from textcnn_service.server.metrics.recording import ModelMetrics

logger = logging.getLogger(__name__)

Stamp = list[tuple[int, ...] | None]

_POLL_SECONDS = 0.5  # Polling works through symlinks, mounted volumes and network drives, where notifications do not.
# One load at a time, for its memory's sake. It also keeps a stalled drive from stalling the event loop.
_disk = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reloading")


def stamp_of(folder: str) -> Stamp:
    """Changes whenever the bundle does."""
    stamp: Stamp = []
    for name in sorted(FILE_NAMES):
        try:
            status = Path(folder, name).stat()
            stamp.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            stamp.append(None)
    return stamp


async def keep_current(
    folder: str, tried: Stamp, load: Callable[[str], Classifier], batcher: Batcher, metrics: ModelMetrics
) -> None:
    """`tried` was stamped before the model now in service was read."""
    loop, previous = asyncio.get_running_loop(), tried
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        stamp = await loop.run_in_executor(_disk, stamp_of, folder)
        if stamp != tried and stamp == previous:  # It has changed, and stopped changing.
            tried = stamp
            metrics.record_reload(await _reload(folder, load, batcher))
            await loop.run_in_executor(_disk, return_free_memory)
        previous = stamp


async def _reload(folder: str, load: Callable[[str], Classifier], batcher: Batcher) -> bool:
    name, old_version = batcher.classifier.name, batcher.classifier.version
    try:
        batcher.serve(await asyncio.get_running_loop().run_in_executor(_disk, load, folder))
    except Exception as error:  # Whatever is wrong with the new one, the old one still works.
        facts = {"model": name, "version": old_version}
        message = "Cannot reload %s, so version %s goes on serving: %s"
        logger.error(message, name, old_version, error, exc_info=not isinstance(error, TextCNNError), extra=facts)
        return False
    version = batcher.classifier.version
    logger.info(
        "Reloaded %s: version %s replaces %s", name, version, old_version, extra={"model": name, "version": version}
    )
    return True
