"""Keep a worker's memory flat."""

import ctypes
import gc
import platform


def collect_rarely() -> None:
    """The server makes few reference cycles, and frequent collections would slow start-up by a sixth."""
    gc.set_threshold(20_000)


def freeze() -> None:
    """Call once everything is loaded. Full collections over those objects would triple the 99th percentile."""
    gc.collect()
    gc.freeze()
    collect_rarely()
    return_free_memory()


def return_free_memory() -> None:
    """glibc keeps the memory that loading a model freed, and it is too fragmented for the next load to reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
