"""JSON and JSON Lines. Either is often saved under the other's name, so the content tells them apart.

Python's own parser reads them, as it names the line of a mistake and accepts the NaN that Python programs write.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from textcnn_model.data.layout import Layout
from textcnn_model.data.lines import read_lines
from textcnn_model.data.table import Place, Row, Table, peek
from textcnn_model.errors import DataError

_Record = dict[str, object]


def read_json(path: Path, layout: Layout) -> Table:
    sample, lines = peek(read_lines(path, layout.encoding))
    filled = [line.strip() for line in sample if line.strip()]
    if not filled:
        raise DataError("the file is empty")
    one_a_line = len(filled) > 1 and not filled[0].startswith("[") and not filled[0].endswith(("{", "[", ","))
    sample_records, records = peek(_line_records(lines) if one_a_line else _document_records("".join(lines)))
    columns = list(dict.fromkeys(key for _, record in sample_records for key in record))
    return Table(columns, (Row(place, [record.get(key) for key in columns]) for place, record in records))


def _line_records(lines: Iterator[str]) -> Iterator[tuple[Place, _Record]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                yield number, msgspec.convert(json.loads(line), _Record)
            except (ValueError, RecursionError) as error:
                raise DataError(f"line {number} is not a JSON object on one line ({error})") from error


def _document_records(document: str) -> Iterator[tuple[Place, _Record]]:
    try:
        records = msgspec.convert(_unwrap(json.loads(document)), list[_Record])
    except msgspec.ValidationError as error:
        raise DataError(f"the JSON should be a list of objects, one for each row ({error})") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not valid JSON ({error})") from error
    return ((f"record {number}", record) for number, record in enumerate(records, start=1))


def _unwrap(document: object) -> object:
    """The rows of `{"data": [rows]}`, of `{"text": [...], "label": [...]}` and pandas' like, or of a lone row."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    nested = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(nested) == 1:
        return nested[0]
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: column[key] for name, column in document.items()} for key in values[0]]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [document]
