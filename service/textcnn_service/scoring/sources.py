"""Find the files that a job reads, and tell whether they are the ones that it began with."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from textcnn_model.data.formats import naming_the_file
from textcnn_model.data.lines import open_bytes

STANDARD_INPUT = Path("-")
_SIGNATURES = {b"{": ".jsonl", b"[{": ".json", b"[\n": ".json", b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx"}


class Source(NamedTuple):
    path: Path
    name: Path  # Within the folder that was given, if it is part of a Parquet data set.

    @property
    def partitions(self) -> dict[str, str]:
        """Hive's convention: folders named `column=value`."""
        pairs = (folder.partition("=") for folder in self.name.parent.parts)
        return {unquote(column): unquote(value) for column, equals, value in pairs if equals}


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A folder of Parquet files stands for all of them."""
    sources = []
    for path in paths:
        names = sorted(file.relative_to(path) for file in path.rglob("*.parquet") if file.is_file())
        parts = [Source(path / name, name) for name in names if not any(part[0] in "._" for part in name.parts)]
        sources += parts or [Source(path, Path(path.name))]
    return sources


def is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or (path.exists() and not (path.is_file() or path.is_dir()))


def spool(stream: BinaryIO, to: Path, suffix: str | None) -> Path:
    """Readers look at a file's start, or its end, before they read it. So a pipe goes to disk first."""
    with to.open("wb") as file:
        shutil.copyfileobj(stream, file)
    with to.open("rb") as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    suffix = suffix or next((each for mark, each in _SIGNATURES.items() if start.startswith(mark)), ".txt")
    return to.rename(to.with_name(to.name + suffix))


def content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with naming_the_file(path):
        for file in _files(path):
            with file.open("rb") as stream:
                digest.update(bytes(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def stamp(path: Path) -> list[tuple[int, ...]]:
    """Quicker than the hash, for telling that a file was left alone while it was read."""
    with naming_the_file(path):
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, _files(path))]


def count_lines(path: Path) -> int:
    with naming_the_file(path), open_bytes(path) as stream:
        return sum(block.count(b"\n") for block in iter(lambda: stream.read(2**20), b""))


def _files(path: Path) -> Iterator[Path]:
    return (each for each in sorted(path.rglob("*")) if each.is_file()) if path.is_dir() else iter([path])
