"""Map over a stream on several threads or processes, in order, without reading far ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`items` is read only by the caller's thread."""
    if threads == 1:
        yield from map(work, items)
    else:
        yield from map_in_order(ThreadPoolExecutor(threads), threads, work, items)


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
        pool.shutdown(wait=False, cancel_futures=True)
