"""A model on disk: a folder of files, with their checksums in `config.json`."""

import hashlib
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from textcnn_model.bundle.config import FORMAT_VERSION, Config
from textcnn_model.bundle.migration import migrate_config
from textcnn_model.bundle.store_swap import BY_CHECKSUM, StoreSwap
from textcnn_model.bundle.swap import FolderSwap
from textcnn_model.errors import BundleError, StoreError
from textcnn_model.paths import STORES_AND_HUB, location
from textcnn_model.stores.hub import HubPath
from textcnn_model.stores.path import Address, StorePath

CONFIG_FILE = "config.json"
GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "weights.safetensors"
ROWS_FILE = "rows.bin"
HELD_OUT_FILE = "held_out.json"
RECORD_FILES = (ROWS_FILE, HELD_OUT_FILE)
FILE_NAMES = frozenset({CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, WEIGHTS_FILE, *RECORD_FILES})


class _OpenFile:
    """A file that can still be read after its folder has been swapped or deleted."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read_bytes(self) -> bytes:
        return os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)


@dataclass(frozen=True)
class Bundle:
    name: str
    folder: Path
    config: Config
    version: str
    files: Mapping[str, _OpenFile | bytes]  # Bytes have been checked already.

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        given = location(path, STORES_AND_HUB)
        name = Path(os.path.normpath(given.absolute())).name
        name = name.partition("@")[0] if isinstance(given, HubPath) else name
        folder, files = (given, {}) if isinstance(given, Address) else _opened(given)
        try:
            written = _read(folder / CONFIG_FILE, files.get(CONFIG_FILE))
            fields = msgspec.json.decode(written, type=dict[str, Any])
            _check_format(folder, fields.get("format_version"))
            config = msgspec.convert(migrate_config(fields), Config, str_keys=True)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(folder / CONFIG_FILE, str(error)) from error
        downloaded = _downloaded(folder, config.checksums) if isinstance(folder, Address) else {}
        # The records change no prediction, so two runs with one seed share a version.
        fields = {name: value for name, value in fields.items() if name not in ("imported", "quantization")}
        content = msgspec.json.encode(fields | {"training": None}, order="sorted")
        return cls(name, folder, config, _checksum(content)[:12], {**files, **downloaded, CONFIG_FILE: written})

    def read(self, file_name: str) -> bytes:
        """A file's bytes, checked. Use these rather than the path, which may change at any time."""
        if isinstance(held := self.files.get(file_name), bytes):
            return held
        if file_name == GRAPH_FILE and GRAPH_FILE not in self.config.checksums:
            raise BundleError(f"{self.folder} was trained but not exported; run `textcnn export` on it")
        if isinstance(self.folder, Address):  # Whatever was whole is in memory already.
            raise damaged(self.folder / file_name, f"it is missing, or its checksum is not the one in {CONFIG_FILE}")
        content = _read(self.folder / file_name, held)
        if _checksum(content) != self.config.checksums.get(file_name):
            raise damaged(self.folder / file_name, f"its checksum is not the one in {CONFIG_FILE}")
        return content

    def in_memory(self) -> "Bundle":
        """A copy that needs no folder, and pickles. The files that serving does not need may be missing."""
        files = {name: self.read(name) for name in (CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE)}
        for name in (WEIGHTS_FILE, *RECORD_FILES):
            with suppress(BundleError):
                files[name] = self.read(name)
        return replace(self, files=files)


class Destination:
    """Where a new bundle will go. Creating one checks the place, so do that before any long work."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self.path = path = location(path)
        self.name, self._overwrite = self.path.absolute().name, overwrite
        self._check_not_a_link()
        in_store = isinstance(path, StorePath) and StoreSwap(path, FILE_NAMES, CONFIG_FILE)
        self._swap = in_store or FolderSwap(path, FILE_NAMES)
        with self._claimed():
            pass

    def write(self, config: Config, files: Mapping[str, bytes]) -> None:
        """Put the bundle in place, whole or not at all."""
        checksums = {name: _checksum(content) for name, content in files.items()}
        config = msgspec.structs.replace(config, format_version=FORMAT_VERSION, checksums=checksums)
        self._put({**files, CONFIG_FILE: msgspec.json.format(msgspec.json.encode(config)) + b"\n"})

    def copy(self, bundle: Bundle) -> None:
        """Byte for byte, so that it keeps its format and its version."""
        bundle = bundle.in_memory()
        self._put({name: bundle.read(name) for name in bundle.files})

    def _put(self, files: Mapping[str, bytes]) -> None:
        self._check_not_a_link()  # Everything is checked again, as training takes minutes.
        with self._claimed():
            self._swap.replace(files)

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        try:
            with self._swap.locked():
                self._check_replaceable()
                yield
        except OSError as error:
            raise BundleError(f"cannot write {self.path}: {error.strerror}") from error

    def _check_not_a_link(self) -> None:
        """Writing through a link would replace the model that it points to, which is often the way back."""
        if self.path.is_symlink():
            raise BundleError(
                f"{self.path} is a link to {self.path.readlink()}; write to a new folder, and then point the link at it"
            )

    def _check_replaceable(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise BundleError(f"{self.path} is a file, and a model is a folder; choose another --out")
        if self.path.is_mount() or self.path.samefile(Path()):
            raise BundleError(f"{self.path} is in use and cannot be swapped; name a folder inside it")
        names = {entry.name for entry in self.path.iterdir()} - {BY_CHECKSUM}
        if names and not _holds_bundle(self.path, names):
            raise BundleError(f"{self.path} already exists and is not a model, so not even --overwrite replaces it")
        if names and not self._overwrite:
            raise BundleError(f"{self.path} already exists; pass --overwrite to replace it")


def damaged(file: Path, reason: str) -> BundleError:
    return BundleError(f"{file} is damaged ({reason}); copy the model again, or retrain it")


def _holds_bundle(folder: Path, names: set[str]) -> bool:
    """Other tools use our file names too, so those count only if all are there, as in a damaged bundle."""
    complete = names.union(RECORD_FILES) >= FILE_NAMES
    return complete or (CONFIG_FILE in names and b'"checksums"' in (folder / CONFIG_FILE).read_bytes())


def _check_format(folder: Path, version: object) -> None:
    if not isinstance(version, int):
        raise BundleError(f"{folder} is not a textcnn model: its {CONFIG_FILE} has no format_version")
    if version > FORMAT_VERSION:
        raise BundleError(
            f"{folder} has format version {version}, newer than this release's {FORMAT_VERSION}; upgrade textcnn-serve"
        )


def _opened(path: Path) -> tuple[Path, dict[str, _OpenFile]]:
    """Where a local model's files are at this moment, and those files."""
    if not (folder := FolderSwap(path, FILE_NAMES).current()).is_dir():
        raise BundleError(f"no model folder at {path}; give the folder that `textcnn train --out` wrote")
    files = {}
    for name in FILE_NAMES:
        with suppress(OSError):  # It is an error only if the file is needed.
            files[name] = _OpenFile(folder / name)
    return folder, files


def _downloaded(folder: Path, checksums: Mapping[str, str]) -> dict[str, bytes]:
    """Each file is checked. While a store's model is being replaced, the right one is under its checksum."""
    files: dict[str, bytes] = {}
    for name in FILE_NAMES & checksums.keys():
        for file in (folder / name, folder / BY_CHECKSUM / Path(checksums[name]).name):
            with suppress(BundleError):
                if name not in files and _checksum(content := _read(file)) == checksums[name]:
                    files[name] = content
    return files


def _read(file: Path, opened: _OpenFile | None = None) -> bytes:
    try:
        return (opened or file).read_bytes()
    except StoreError as error:  # It says nothing about the model, so it is worth trying again.
        raise StoreError(f"cannot read {file}: {error}") from None
    except OSError as error:
        raise BundleError(f"cannot read {file}: {error.strerror}; is this a whole model folder?") from error


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
