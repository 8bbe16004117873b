"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textcnn_model.data.lines import open_bytes
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table
from textcnn_model.errors import DataError, one_line

_SPARK_TIMES = {"coerce_int96_timestamp_unit": "us"}  # As nanoseconds, its year 9999 wraps round to 1816.


def read_parquet(path: Path, _: ReadOptions) -> Table:
    rows = _names_then_rows(path)
    return Table([str(name) for name in next(rows).cells], rows)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow.parquet  # Slow to import, and most files are not Parquet.

    try:
        with open_bytes(path) as stream:  # Buffered, so that a huge row group is not read whole.
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, **_SPARK_TIMES)
    except pyarrow.ArrowException as error:
        raise DataError(f"this is not a whole Parquet file ({one_line(error)})") from error


def _names_then_rows(path: Path) -> Iterator[Row]:
    with open_parquet(path) as file:
        yield Row("schema", file.schema_arrow.names)
        batches = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches(8192))
        rows = (cells for columns in batches for cells in zip(*columns, strict=True))
        for number, cells in enumerate(rows, start=1):
            yield Row(f"row {number}", cells)
