"""Work that no caller waits for, and whose failure must still be seen."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

logger = logging.getLogger(__name__)


class BackgroundTasks:
    """asyncio keeps no strong reference to a task, and reports its exception only when it is garbage-collected."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._running.add(task)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background task failed", exc_info=error)


@contextmanager
def logging_failure(step: str) -> Iterator[None]:
    """For a step of a periodic task, so that the other steps and the next round still run."""
    try:
        yield
    except Exception:
        logger.exception("%s failed", step)
