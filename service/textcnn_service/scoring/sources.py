"""Find the files that a job reads, and tell whether they are the ones that it began with."""

import codecs
import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from textcnn_model.data.formats import Part, files_in, find_parts
from textcnn_model.data.lines import naming_the_file, open_bytes
from textcnn_model.errors import DataError
from textcnn_model.stores.path import StorePath
from textcnn_service.scoring.errors import ScoringError

STANDARD_INPUT = Path("-")
Stamp = list[tuple[int, int, int]]
_SIGNATURES = {
    rb'{\s*"': ".jsonl",
    rb"\[\s*[{\]]": ".json",
    b"PAR1": ".parquet",
    b"ARROW1\0|\xff{4}": ".arrow",
    rb"(?s)PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|xl/)": ".xlsx",
    b"PK\x03\x04": ".zip",
}


def parts_to_score(paths: Sequence[Path], out: Path) -> list[Part]:
    parts = []
    for path in paths:
        if path.is_dir() and (
            out.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(out.resolve())
        ):
            raise ScoringError(f"{out} overlaps the input, and would be read as part of it; name a place elsewhere")
        with naming_the_file(path):
            parts += find_parts(path)
    return parts


def is_replaced_by(path: Path, out: Path, was_piped: bool) -> bool:
    """Whether `out` is this input, under any name. A pipe has no name, so its content is compared."""
    if out.is_file() and was_piped:
        with suppress(DataError), naming_the_file(out), open_bytes(path) as piped, open_bytes(out) as existing:
            return hashlib.file_digest(piped, "sha256").digest() == hashlib.file_digest(existing, "sha256").digest()
    return out.is_file() and path.samefile(out)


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
    """Of a store's object, only the stamp, which spares a second download."""
    if isinstance(path, StorePath):
        return repr(stamp(path))
    digest = hashlib.sha256()
    with naming_the_file(path):
        for file in files_in(path):
            with file.open("rb") as stream:
                digest.update(bytes(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def stamp(path: Path) -> Stamp:
    """Changes if a file, or any file in a folder, is written to or replaced. It survives a rename."""
    with naming_the_file(path):
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in (file.stat() for file in files_in(path))]


def stamps(paths: Sequence[Path], parts: Sequence[Part]) -> list[Stamp]:
    """Of the parts that those paths stand for. A store is asked for one listing, and not about each object."""
    read = {file for part in parts for file in files_in(part.path)}
    return [stamp(file) for path in paths for file in files_in(path) if file in read]


def count_lines(path: Path) -> int:
    with naming_the_file(path), open_bytes(path) as stream:
        return sum(block.count(b"\n") for block in iter(lambda: stream.read(2**20), b""))
