"""Pick the reader for a file."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textcnn_model.data.delimited import read_delimited
from textcnn_model.data.folder import read_folder
from textcnn_model.data.lines import plain_name
from textcnn_model.data.parquet import read_parquet
from textcnn_model.data.plain import read_plain
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import read_json
from textcnn_model.data.table import Table
from textcnn_model.data.workbook import read_workbook
from textcnn_model.errors import DataError

_Reader = Callable[[Path, ReadOptions], Table]
_READERS: dict[str, _Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}
_NOT_TEXT = {".xls", ".ods", ".numbers", ".pdf", ".docx", ".zip", ".bz2", ".xz", ".zst"}


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    with naming_the_file(path):
        yield reader_for(path)(path, options)


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a file is in use becomes a `DataError` that names it."""
    try:
        yield
    except (DataError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def reader_for(path: Path) -> _Reader:
    if path.is_dir():
        return read_folder
    if path.exists() and not path.is_file():  # Readers look at a file's start before they read it.
        raise DataError("a pipe cannot be read twice; save its content to a file")
    suffix = plain_name(path).suffix.lower()
    if suffix in _NOT_TEXT:
        raise DataError(f"{suffix} files cannot be read; save the rows as .csv or .xlsx")
    return _READERS.get(suffix, read_plain)
