"""An address in an object store, with the methods of `Path` that readers use. So they need not tell the two apart."""

import errno
import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PosixPath
from types import SimpleNamespace
from typing import Any, Self

from textcnn_model.errors import StoreError
from textcnn_model.stores.client import Result, call, no_bucket

_BLOCK_BYTES = 2**22


class Address(PosixPath):
    """Its first part is a scheme, such as `s3:`."""

    def __str__(self) -> str:
        scheme, slash, rest = (text := super().__str__()).partition("/")
        return f"{scheme}//{rest}" if slash and scheme.endswith(":") else text

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return self

    def missing(self) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, "there is nothing at this address")


class StorePath(Address):
    _listed: Any = (
        None  # What a listing said of it. A folder may have thousands of files, too many to ask about singly.
    )

    def exists(self, **_: bool) -> bool:
        return bool(self._info().type.name != "NotFound")

    def is_file(self, **_: bool) -> bool:
        return bool(self._info().is_file)

    def is_dir(self, **_: bool) -> bool:
        return bool(self._info().type.name == "Directory")

    def is_symlink(self) -> bool:
        return False

    def is_mount(self) -> bool:
        return False

    def stat(self, **_: bool) -> Any:
        if (info := self._info()).type.name == "NotFound":
            raise self.missing()
        identity, changed = int.from_bytes(hashlib.sha256(bytes(self)).digest()[:7]), info.mtime_ns or 0
        return SimpleNamespace(st_dev=-1, st_ino=identity, st_size=info.size, st_mtime_ns=changed, st_ctime_ns=changed)

    def iterdir(self) -> Any:
        return self._listing(recursive=False)

    def rglob(self, pattern: Any, **_: Any) -> Any:
        return (each for each in self._listing(recursive=True) if each.match(pattern))

    def open(self, mode: str = "rb", *_: Any, **__: Any) -> Any:
        assert mode == "rb", "an object is written whole"
        return io.BufferedReader(_Reader(self))

    def read_bytes(self) -> bytes:
        def read(store: Any) -> bytes:
            with store.open_input_file(self._key) as file:
                return bytes(file.read())

        try:
            return self._call(read)
        except FileNotFoundError:
            raise self.missing() from None

    def write_bytes(self, data: Any) -> int:
        def write(store: Any) -> None:
            with store.open_output_stream(self._key, compression=None) as stream:
                stream.write(data)

        self._call(write)
        return len(data)

    def copy_from(self, source: Path) -> None:
        """In one call of pyarrow's. A stream that Ctrl-C interrupted would be closed, and so would become an object."""
        import pyarrow.fs

        if isinstance(source, StorePath):
            self._call(lambda store: store.copy_file(source._key, self._key))
        else:
            self._call(lambda store: pyarrow.fs.copy_files(source.absolute(), self._key, destination_filesystem=store))

    def unlink(self, missing_ok: bool = False) -> None:
        """A folder goes with all that is in it."""
        is_folder = self.is_dir()
        with suppress(FileNotFoundError):
            self._call(lambda store: (store.delete_dir if is_folder else store.delete_file)(self._key))

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A store's folders are only prefixes."""

    def missing(self) -> FileNotFoundError:
        try:
            has_bucket = type(self)(*self.parts[:2]).exists()
        except StoreError:  # The credentials may be only for a part of the bucket.
            has_bucket = True
        if not has_bucket:
            raise no_bucket(self.parts[1])
        return super().missing()

    @property
    def _key(self) -> str:
        return "/".join(self.parts[1:])

    def _call(self, action: Callable[[Any], Result]) -> Result:
        return call(self.parts[0].removesuffix(":"), self.parts[1], action)

    def _info(self) -> Any:
        return self._listed or self._call(lambda store: store.get_file_info(self._key))

    def _listing(self, recursive: bool) -> Iterator[Self]:
        import pyarrow.fs

        selector = pyarrow.fs.FileSelector(self._key, allow_not_found=True, recursive=recursive)
        for info in self._call(lambda store: store.get_file_info(selector)):
            found = type(self)(self.parts[0], info.path)
            found._listed = info
            yield found


class _Reader(io.RawIOBase):
    def __init__(self, path: StorePath) -> None:
        self._path, self._status, self._position = path, path.stat(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._status.st_size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._status.st_size:
            return 0
        number, start = divmod(self._position, _BLOCK_BYTES)
        part = _block(self._path, number, self._status.st_size, self._status.st_mtime_ns)[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


@lru_cache(maxsize=4)
def _block(path: StorePath, number: int, size: int, changed: int) -> memoryview:
    """Readers look at a file's start several times before they read it, so the last few blocks are kept."""

    def read(store: Any) -> bytes | None:
        with store.open_input_file(path._key) as file:
            return bytes(file.read_at(_BLOCK_BYTES, number * _BLOCK_BYTES)) if file.size() == size else None

    if (block := path._call(read)) is None:
        raise StoreError("it changed while it was being read; run this again once it is complete")
    return memoryview(block)
