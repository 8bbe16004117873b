"""Put a model's tables in huge pages, where Linux has them.

Lookups land all over the tables, and with 4 KB pages a tenth of their time goes on finding the page. onnxruntime does
not say where it keeps them, so they are found as the large blocks that appear while it loads.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAPS = Path("/proc/self/maps")
_MADV_COLLAPSE = 25  # From Linux 6.1. An older one refuses, and nothing changes.
_HUGE_PAGE = 2**21
_MIN_TABLE_BYTES = 2**24  # More than a thread's stack, which is mostly untouched, and would grow.


@contextmanager
def in_huge_pages() -> Iterator[None]:
    if sys.platform != "linux" or not _MAPS.exists():
        yield
        return
    before = _anonymous_pages()
    yield
    madvise = ctypes.CDLL(None).madvise
    for page in _anonymous_pages(at_least=_MIN_TABLE_BYTES) - before:
        madvise(ctypes.c_void_p(page * _HUGE_PAGE), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)


def _anonymous_pages(at_least: int = 0) -> set[int]:
    """The numbers of the huge pages that would fit in blocks of that size, of memory that is no file's."""
    pages: set[int] = set()
    for span, access, _, _, _, *name in map(bytes.split, _MAPS.read_bytes().splitlines()):
        start, end = (int(address, 16) for address in span.split(b"-"))
        if access == b"rw-p" and not name and end - start >= at_least:
            pages.update(range(-(-start // _HUGE_PAGE), end // _HUGE_PAGE))
    return pages
