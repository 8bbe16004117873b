"""A copy of a bundle in shared memory, so that all workers load the same model whatever happens on disk."""

import mmap
import os
import pickle
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

from textcnn_model.bundle.files import Bundle


class Snapshot(Mapping[str, bytes]):
    """A bundle's files, by name. They are read on demand, so a worker keeps no copy of its own.

    The memory holds a pickle of the bundle and its files' sizes, and then the files. It is freed when the last process
    drops its `Snapshot`.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as memory:
            bundle, sizes = pickle.load(memory)
            end = memory.tell()
        self._bundle: Bundle = bundle
        self.name, self.version = self._bundle.name, self._bundle.version
        self._offsets_and_sizes: dict[str, tuple[int, int]] = {}
        for name, size in sizes.items():
            self._offsets_and_sizes[name] = end, size
            end += size

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        bundle = bundle.in_memory()
        files = {name: bundle.read(name) for name in bundle.files}
        with os.fdopen(os.memfd_create("textcnn-model"), "wb") as memory:
            pickle.dump((replace(bundle, files={}), {name: len(content) for name, content in files.items()}), memory)
            memory.writelines(files.values())
            memory.flush()
            return cls(os.dup(memory.fileno()))

    def bundle(self) -> Bundle:
        return replace(self._bundle, files=self)

    def __getitem__(self, name: str) -> bytes:
        offset, size = self._offsets_and_sizes[name]
        return os.pread(self.descriptor, size, offset)

    def __contains__(self, name: object) -> bool:
        return name in self._offsets_and_sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets_and_sizes)

    def __len__(self) -> int:
        return len(self._offsets_and_sizes)
