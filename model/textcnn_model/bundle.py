"""A model on disk: a folder of files, with their checksums in `config.json`."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from textcnn_model.config import FORMAT_VERSION, Config
from textcnn_model.errors import BundleError
from textcnn_model.migration import migrate_config
from textcnn_model.paths import local_path
from textcnn_model.swap import FolderSwap

CONFIG_FILE = "config.json"
GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "weights.safetensors"
ROWS_FILE = "rows.bin"
FILE_NAMES = frozenset({CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, WEIGHTS_FILE, ROWS_FILE})


@dataclass(frozen=True)
class Bundle:
    name: str
    folder: Path
    config: Config
    version: str
    files: Mapping[str, bytes] | None = None  # Held in memory, in place of the folder.

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        name = Path(os.path.normpath(local_path(path).absolute())).name
        folder = FolderSwap(Path(path), FILE_NAMES).current()
        if not folder.is_dir():
            raise BundleError(f"no model folder at {path}; give the folder that `textcnn train --out` wrote")
        try:
            fields = msgspec.json.decode(_read(folder / CONFIG_FILE), type=dict[str, Any])
            _check_format(folder, fields.get("format_version"))
            config = msgspec.convert(migrate_config(fields), Config)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(folder / CONFIG_FILE, str(error)) from error
        # The records change no prediction, so two runs with one seed share a version.
        fields = {name: value for name, value in fields.items() if name not in ("imported", "quantization")}
        content = msgspec.json.encode(fields | {"training": None}, order="sorted")
        return cls(name, folder, config, version=_checksum(content)[:12])

    def read(self, file_name: str) -> bytes:
        """A file's bytes, checked. Use these rather than the path, which may change at any time."""
        if self.files is not None and file_name in self.files:
            return self.files[file_name]
        content = _read(self.folder / file_name)
        if _checksum(content) != self.config.checksums.get(file_name):
            raise damaged(self.folder / file_name, f"its checksum is not the one in {CONFIG_FILE}")
        return content

    def in_memory(self) -> "Bundle":
        """For a process that cannot see the folder. Serving needs no weights, so those may be missing."""
        files = {name: self.read(name) for name in (GRAPH_FILE, TOKENIZER_FILE)}
        with suppress(BundleError):
            files[WEIGHTS_FILE] = self.read(WEIGHTS_FILE)
        return replace(self, files=files)


class Destination:
    """Where a new bundle will go. Creating one checks the place, so do that before any long work."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self.path = local_path(path)
        self._overwrite = overwrite
        self._swap = FolderSwap(self.path, FILE_NAMES)
        try:
            self._swap.prepare()
            self._check_replaceable()
        except OSError as error:
            raise self._unwritable(error) from error

    def write(self, config: Config, files: Mapping[str, bytes]) -> None:
        """Put the bundle in place, whole or not at all."""
        checksums = {name: _checksum(content) for name, content in files.items()}
        config = msgspec.structs.replace(config, format_version=FORMAT_VERSION, checksums=checksums)
        try:
            self._check_replaceable()  # Again: training takes minutes.
            self._swap.replace({**files, CONFIG_FILE: msgspec.json.format(msgspec.json.encode(config)) + b"\n"})
        except OSError as error:
            raise self._unwritable(error) from error

    def _check_replaceable(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise BundleError(f"{self.path} is a file, and a model is a folder; choose another --out")
        if self.path.is_mount() or self.path.samefile("."):
            raise BundleError(f"{self.path} is in use and cannot be swapped; name a folder inside it")
        names = {entry.name for entry in self.path.iterdir()}
        if names and not _holds_bundle(self.path, names):
            raise BundleError(f"{self.path} already exists and is not a model, so not even --overwrite replaces it")
        if names and not self._overwrite:
            raise BundleError(f"{self.path} already exists; pass --overwrite to replace it")

    def _unwritable(self, error: OSError) -> BundleError:
        return BundleError(f"cannot write {self.path}: {error.strerror}")


def damaged(file: Path, reason: str) -> BundleError:
    return BundleError(f"{file} is damaged ({reason}); copy the model again, or retrain it")


def _holds_bundle(folder: Path, names: set[str]) -> bool:
    """Other tools use our file names too, so those count only if all are there, as in a damaged bundle."""
    complete = names | {ROWS_FILE} >= FILE_NAMES
    return complete or (CONFIG_FILE in names and b'"checksums"' in (folder / CONFIG_FILE).read_bytes())


def _check_format(folder: Path, version: object) -> None:
    if not isinstance(version, int):
        raise BundleError(f"{folder} is not a textcnn model: its {CONFIG_FILE} has no format_version")
    if version > FORMAT_VERSION:
        raise BundleError(
            f"{folder} has format version {version}, newer than this release's {FORMAT_VERSION}; upgrade textcnn-serve"
        )


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read {file}: {error.strerror}; is this a whole model folder?") from error


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
