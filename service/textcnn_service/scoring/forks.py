"""Score on several cores, in forked copies of this process.

Forks share the loaded model's memory, as threads would. Unlike threads, they do not wait for each other on the GIL.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

import tokenizers

from textcnn_service.ordered import Item, Result, map_in_order
from textcnn_service.scoring.errors import ScoringError

_work: Callable[[Any], Any]


def map_on_forks(
    work: Callable[[Item], Result], items: Iterable[Item], processes: int
) -> Generator[Result, None, None]:
    """Items and results are pickled, and `work` is not."""
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _begin, (work,))
    try:
        yield from map_in_order(pool, processes, _do, items)
    except BrokenProcessPool as error:
        raise ScoringError("a scoring process was killed, perhaps for memory; the same command resumes") from error


def _begin(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    tokenizers.set_max_threads(1)  # Its thread pool does not survive a fork, and each process gets one core.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(item: Any) -> Any:
    return _work(item)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
