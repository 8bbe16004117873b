"""Pick the reader for a file."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textcnn_model.data.delimited import read_delimited
from textcnn_model.data.layout import Layout
from textcnn_model.data.records import read_json_lines
from textcnn_model.data.table import Table
from textcnn_model.errors import DataError

_READERS: dict[str, Callable[[Path, Layout], Table]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
}


@contextmanager
def open_table(path: Path, layout: Layout) -> Iterator[Table]:
    """Whatever goes wrong while the table is in use becomes a `DataError` that names the file."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix not in _READERS:
            raise DataError(f"the name should end in one of {', '.join(_READERS)}, with or without .gz")
        yield _READERS[suffix](path, layout)
    except (DataError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
