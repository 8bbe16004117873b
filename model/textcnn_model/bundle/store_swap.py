"""Replace a bundle in an object store, which has no renames, so that every reader finds a whole one."""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from textcnn_model.stores.path import StorePath

BY_CHECKSUM = ".files"
_NANOSECONDS_TO_KEEP = 3600 * 10**9  # Another writer may be about to name a file, or a reader to read it.


class StoreSwap:
    """Files are first put under their checksums. Writing the `index`, which has those checksums, is the swap.

    They are then copied to their own names, so that the folder can be downloaded by any tool.
    """

    def __init__(self, folder: StorePath, owned: Collection[str], index: str) -> None:
        self._folder, self._owned, self._index, self._kept = folder, owned, index, folder / BY_CHECKSUM

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Writers need no lock, as the last index wins. This proves that we can write."""
        yield
        (trial := self._kept / "trial").write_bytes(b"")
        trial.unlink()

    def replace(self, files: Mapping[str, bytes]) -> None:
        copies = {name: self._kept / hashlib.sha256(files[name]).hexdigest() for name in files.keys() - {self._index}}
        for name, copy in copies.items():
            copy.write_bytes(files[name])
        (self._folder / self._index).write_bytes(files[self._index])
        for name, copy in copies.items():
            (self._folder / name).copy_from(copy)
        for name in set(self._owned) - files.keys():
            (self._folder / name).unlink()
        for each in self._kept.iterdir():
            if each not in copies.values() and each.stat().st_mtime_ns < time.time_ns() - _NANOSECONDS_TO_KEEP:
                each.unlink()
