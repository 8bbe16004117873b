"""A file's bytes or lines, whether it is plain, gzipped or alone in a zip."""

import gzip
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from textcnn_model.data.limits import MAX_ROW_SIZE, SMALL_FILE, UnpackedLimit, too_long
from textcnn_model.errors import DataError, listing
from textcnn_model.stores.path import StorePath

ENCODING_ADVICE = (
    "give the file's --encoding: cp1252 (Western Europe, the Americas), cp1250 (Central Europe), cp1251 (Cyrillic), "
    "gb18030 or big5 (Chinese), cp932 (Japanese), cp949 (Korean) or utf-16 (Excel's Unicode text)"
)
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


@contextmanager
def naming_the_file(path: Path | str) -> Iterator[None]:
    """Whatever goes wrong while a file is in use becomes a `DataError` that names it."""
    try:
        yield
    except (DataError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def is_clutter(name: Path) -> bool:
    """Whether an operating system or an editor left this in a folder."""
    return any(part.startswith((".", "~$")) or part.lower() in _CLUTTER for part in name.parts)


def is_readme(name: Path) -> bool:
    return name.stem.lower() in ("readme", "license", "licence")


def plain_name(path: Path) -> Path:
    """The name of the file that is inside a `.gz` or `.zip`, or else the file's own."""
    if path.suffix.lower() == ".zip":
        with _archive(path) as archive:
            return Path(_only_member(archive).filename)
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def open_bytes(path: Path) -> io.BufferedIOBase:
    if path.suffix.lower() == ".zip":
        with _archive(path) as archive:
            try:
                return cast("io.BufferedIOBase", archive.open(_only_member(archive)))
            except RuntimeError as error:
                raise DataError("this zip has a password or an unusual compression; unpack it first") from error
    return gzip.open(_to_open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """For formats that are not read in order. Each step back in a compressed stream would unpack it again."""
    with open_bytes(path) as stream:
        if isinstance(stream, io.BufferedReader):
            yield stream
            return
        limit = UnpackedLimit(path)
        with tempfile.TemporaryFile() as copy:
            while block := stream.read(2**20):
                copy.write(block)
                limit.check(copy.tell())
            copy.seek(0)
            yield copy


def check_unpacked_size(path: Path) -> None:
    """Refuse early what would otherwise be refused only after millions of rows."""
    if path.suffix.lower() in (".gz", ".zip") and path.stat().st_size <= SMALL_FILE:
        limit = UnpackedLimit(path)
        with open_bytes(path) as stream:
            while stream.read(2**20):
                limit.check(stream.tell())


def read_lines(path: Path, encoding: str, errors: str = "strict", limit: int = MAX_ROW_SIZE) -> Iterator[str]:
    """Each line keeps its own ending, which inside a quoted cell is part of the text."""
    number = 0
    try:
        with (
            open_bytes(path) as stream,
            io.TextIOWrapper(cast("IO[bytes]", stream), encoding, errors, newline="") as file,
        ):
            for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), start=1):
                if len(line) > limit:
                    raise too_long(f"line {number}", limit)
                yield line.removeprefix("\ufeff")  # Files joined end to end have a byte-order mark each.
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # Files are decoded in chunks, ahead of the last line read.
            number += error.object[: error.start].count(b"\n")
        raise DataError(f"line {number + 1} is not {encoding.upper()} text; {ENCODING_ADVICE}") from error
    except LookupError as error:
        raise DataError(f"--encoding {encoding} is not an encoding; try utf-8, utf-16 or cp1252") from error


def read_whole(path: Path, encoding: str, limit: int = MAX_ROW_SIZE) -> str:
    lines, size = [], 0
    for line in read_lines(path, encoding, limit=limit):
        lines.append(line)
        if (size := size + len(line)) > limit:
            raise too_long("the file", limit)
    return "".join(lines)


def _to_open(path: Path) -> Path | IO[bytes]:
    """gzip and zipfile close only what they open themselves, and an object in a store has nothing to close."""
    return path.open("rb") if isinstance(path, StorePath) else path


def _archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(_to_open(path))
    except (zipfile.BadZipFile, OSError) as error:
        raise DataError(f"it cannot be read as a zip ({error})") from error


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [each for each in archive.infolist() if not (each.is_dir() or is_clutter(Path(each.filename)))]
    files = [each for each in files if not is_readme(Path(each.filename))]
    if len(files) != 1:
        found = listing(each.filename for each in files) or "none"
        raise DataError(f"a zip is read only if it holds one data file, and this has {found}; unpack it first")
    return files[0]
