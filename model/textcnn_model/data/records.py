"""JSON Lines: one object a row."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from textcnn_model.data.layout import Layout
from textcnn_model.data.lines import read_lines
from textcnn_model.data.table import Row, Table, peek
from textcnn_model.errors import DataError

_Record = dict[str, object]
_decode_record = msgspec.json.Decoder(_Record).decode


def read_json_lines(path: Path, layout: Layout) -> Table:
    return _table(_line_records(read_lines(path, layout.encoding)))


def _line_records(lines: Iterator[str]) -> Iterator[tuple[int, _Record]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                yield number, _decode_record(line)
            except (msgspec.DecodeError, RecursionError) as error:
                raise DataError(f"line {number} is not a JSON object on one line ({error})") from error


def _table(records: Iterator[tuple[int, _Record]]) -> Table:
    sample, records = peek(records)
    if not sample:
        raise DataError("the file is empty")
    columns = list(dict.fromkeys(key for _, record in sample for key in record))
    return Table(columns, (Row(line, [record.get(key) for key in columns]) for line, record in records))
