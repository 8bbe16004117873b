"""Keep a worker's memory flat."""

import ctypes
import gc
import platform


def freeze() -> None:
    """Call once everything is loaded. Full collections over those objects would triple the 99th percentile."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)  # The server makes few reference cycles.
    return_free_memory()


def return_free_memory() -> None:
    """glibc keeps the memory that loading a model freed, and it is too fragmented for the next load to reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
