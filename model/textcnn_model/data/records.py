"""JSON and JSON Lines. Either is often saved under the other's name, so the content tells them apart.

Python's own parser has the last word: it names the line of a mistake, and accepts the NaN that Python programs write.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from textcnn_model.data.columns import TEXT, text_matches
from textcnn_model.data.lines import plain_name, read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Place, Row, Table, describe, peek
from textcnn_model.errors import DataError, EmptyFileError

_Fields = dict[str, object]
_decode = msgspec.json.Decoder(_Fields).decode


class Record(msgspec.Struct, frozen=True, gc=False):
    place: Place
    fields: _Fields
    line: str | None = None  # As it was written, if it had a line to itself.
    problem: str | None = None


def read_json(path: Path, options: ReadOptions) -> Table:
    sample, records = peek(read_records(path, options))
    columns = keys_of(sample)
    return Table(columns, (Row(each.place, [each.fields.get(key) for key in columns]) for each in records))


def keys_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record.fields))


def read_records(path: Path, options: ReadOptions) -> Iterator[Record]:
    # A line cut off inside a character is one more broken line.
    sample, lines = peek(read_lines(path, options.encoding, "surrogateescape" if options.verbatim else "strict"))
    filled = [line.strip() for line in sample if line.strip()]
    if not filled:
        raise EmptyFileError("the file is empty")
    if _has_a_record_a_line(filled, options, named_as_lines=plain_name(path).suffix.lower() != ".json"):
        return _line_records(lines, options.verbatim)
    return _document_records("".join(read_lines(path, options.encoding)), options.verbatim)


def _has_a_record_a_line(lines: list[str], options: ReadOptions, named_as_lines: bool) -> bool:
    if len(lines) == 1:  # It may be a row, or hold all the rows.
        [record] = _line_records(lines, verbatim=True)
        plain = [key for key, value in record.fields.items() if not isinstance(value, list | dict)]
        any_name_will_do = named_as_lines or options.text_columns or options.model_fields
        return bool(text_matches(plain, options) if any_name_will_do else TEXT.matches(plain, TEXT.name))
    whole = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return 2 * whole > len(lines) or not (lines[0].startswith("[") or lines[0].endswith(("{", "[", ",")))


def _line_records(lines: Iterable[str], verbatim: bool) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if line := line.strip():
            try:
                yield Record(number, _decode(line), line)
            except (ValueError, RecursionError):
                yield _awkward_record(number, line, verbatim)


def _awkward_record(number: int, line: str, verbatim: bool) -> Record:
    try:
        record = Record(number, msgspec.convert(json.loads(line), _Fields), line)
        return _checked(record) if verbatim else record
    except (ValueError, RecursionError) as error:
        problem = f"line {number} is not a JSON object on one line ({error})"
        if not verbatim:
            raise DataError(problem) from error
        return Record(number, {}, None, f"{problem}: {line}".encode(errors="replace").decode())


def _checked(record: Record) -> Record:
    """A row with half a character in it cannot be written out again as it is."""
    content = json.dumps(record.fields, ensure_ascii=False)
    if (mended := content.encode(errors="replace").decode()) == content:
        return record
    problem = f"{describe([record.place])} is not valid Unicode; if the file is not UTF-8, give its --encoding"
    return Record(record.place, json.loads(mended), None, problem)


def _document_records(document: str, verbatim: bool) -> Iterator[Record]:
    try:
        rows = msgspec.convert(_unwrap(json.loads(document)), list[_Fields])
    except msgspec.ValidationError as error:
        raise DataError(f"the JSON should be a list of objects, one for each row ({error})") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not valid JSON ({error})") from error
    records = (Record(f"record {number}", fields) for number, fields in enumerate(rows, start=1))
    return map(_checked, records) if verbatim else records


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
