"""Map over a stream on several threads or processes, in order, without reading far ahead."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`items` is read only by the caller's thread."""
    if threads == 1:
        yield from map(work, items)
    else:
        yield from map_in_order(_Daemons(threads), threads, work, items)


def map_in_order(
    pool: Executor, size: int, work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > size + 1:  # So that no worker waits while the caller reads or writes.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown(wait=False)


class _Daemons(Executor):
    """Python waits for a `ThreadPoolExecutor` at exit, so one stalled request would hold up Ctrl-C."""

    def __init__(self, size: int) -> None:
        self._turns = threading.Semaphore(size)

    def submit(self, work: Callable[..., Result], /, *arguments: Any, **_: Any) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            with self._turns:
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(*arguments))
                    except Exception as error:
                        future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future
