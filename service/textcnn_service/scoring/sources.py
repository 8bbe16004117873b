"""Find the files that a job reads, and tell whether they are the ones that it began with."""

import codecs
import hashlib
import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from textcnn_model.data.formats import naming_the_file
from textcnn_model.data.lines import open_bytes
from textcnn_model.errors import listing
from textcnn_service.scoring.errors import ScoringError

logger = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_SIGNATURES = {rb'{\s*"': ".jsonl", rb"\[\s*[{\]]": ".json", b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx"}


class Source(NamedTuple):
    path: Path
    name: Path  # Within the folder that was given, if it is part of a Parquet data set.

    @property
    def partitions(self) -> dict[str, str | None]:
        """Hive's convention: folders named `column=value`."""
        pairs = (folder.partition("=") for folder in self.name.parent.parts)
        return {
            unquote(column): None if value == _NULL else unquote(value) for column, equals, value in pairs if equals
        }


def find_sources(paths: Sequence[Path], out: Path) -> list[Source]:
    """A folder of Parquet files stands for all of them."""
    sources = []
    for path in paths:
        if path.is_dir() and (
            out.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(out.resolve())
        ):
            raise ScoringError(f"{out} overlaps the input, and would be read as part of it; name a place elsewhere")
        names = [file.relative_to(path) for file in _files(path)] if path.is_dir() else []
        names = [name for name in names if not any(part[0] in "._" for part in name.parts)]
        parts = [Source(path / name, name) for name in names if name.suffix == ".parquet"]
        others = [str(name) for name in names if name.suffix != ".parquet"]
        if not parts and any(Source(path, name).partitions for name in names):
            raise ScoringError(f"{path} is partitioned, but not Parquet; name its files, as in {path}/*/*")
        if parts and others:
            logger.warning("Only the .parquet files in %s are read, and not %s", path, listing(others, 3))
        sources += parts or [Source(path, Path(path.name))]
    return sources


def is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or (path.exists() and not (path.is_file() or path.is_dir()))


def spool(stream: BinaryIO, to: Path, suffix: str | None) -> Path:
    """Readers look at a file's start, or its end, before they read it. So a pipe goes to disk first."""
    with to.open("wb") as file:
        shutil.copyfileobj(stream, file)
    with to.open("rb") as file:
        packed = ".gz" if file.read(2) == b"\x1f\x8b" else ""
    to = to.rename(to.with_name(to.name + packed))
    if not suffix:
        with naming_the_file(to), open_bytes(to) as unpacked:
            start = unpacked.read(256).removeprefix(codecs.BOM_UTF8).lstrip()
        suffix = next((each for mark, each in _SIGNATURES.items() if re.match(mark, start)), ".txt")
    return to.rename(to.with_name(to.stem + suffix.removesuffix(".gz") + packed))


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
