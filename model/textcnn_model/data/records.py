"""JSON and JSON Lines. Either is often saved under the other's name, so the content tells them apart."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import msgspec

from textcnn_model.data.cells import levels
from textcnn_model.data.columns import TEXT, find_text_columns, text_matches
from textcnn_model.data.limits import MAX_DOCUMENT_SIZE, MAX_JSON_DEPTH, MAX_ROW_SIZE, check_width
from textcnn_model.data.lines import ENCODING_ADVICE, plain_name, read_lines, read_whole
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Chunk, Place, Row, Table, describe, in_runs, sample_of
from textcnn_model.errors import DataError, EmptyFileError, listing

LAYOUTS = (
    'JSON Lines, with {"text": "...", "label": "..."} on each line; a JSON list of such objects; '
    "or CSV with the header text,label"
)
_Object = dict[str, object]
_decode = msgspec.json.Decoder(_Object).decode


class JsonChunk(Chunk):
    """Holds each row as a line of JSON, and parses it on first use. In `score`, that is in a worker process."""

    def __init__(self, places: Sequence[Place], lines: list[str], wanted: Collection[str] | None = None) -> None:
        super().__init__(places, {}, {})
        self.lines, self._wanted = lines, wanted

    @cached_property
    def objects(self) -> list[_Object]:
        """Also replaces each broken line with what could be saved of it."""
        objects = []
        for index, line in enumerate(self.lines):
            try:
                fields = _decode(line)
                objects.append(fields if len(line) < 2 * MAX_JSON_DEPTH else _not_too_deep(fields, line))
            except (ValueError, RecursionError):
                objects.append(self._awkward(index, line))
        return objects

    @property
    def problems(self) -> dict[int, str]:
        return self._problems if self.objects else {}

    def keys(self) -> Collection[str]:
        return dict.fromkeys(key for each in self.objects for key in each)

    def column(self, key: str) -> list[object]:
        return [each.get(key) for each in self.objects]

    def _awkward(self, index: int, line: str) -> _Object:
        """Python's parser accepts the NaN that Python programs write, and half characters."""
        fields: _Object = {}
        try:
            fields = _not_too_deep(msgspec.convert(json.loads(line), _Object), line)
            used = [each for each in fields.items() if self._wanted is None or each[0] in self._wanted]
            json.dumps(used, ensure_ascii=False).encode()
            return fields
        except (ValueError, RecursionError) as error:
            cause = f"is not a JSON object on one line ({error})"
            if isinstance(error, UnicodeError) or line.encode(errors="ignore").decode() != line:
                cause = f"is not valid Unicode; if the file is not UTF-8, {ENCODING_ADVICE}"
        problem = f"{describe([self.places[index]])} {cause}.\nThe row: {line}"
        self._problems[index] = problem.encode(errors="backslashreplace").decode()
        self.lines[index] = json.dumps(fields, ensure_ascii=False).encode(errors="replace").decode()
        mended: _Object = json.loads(self.lines[index])
        return mended


class JsonTable(Table):
    """Its columns are the keys near the start of the file. Later rows may have more."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        # A line that is cut off inside a character is just one more broken line.
        lines = read_lines(path, options.encoding, "surrogateescape", MAX_DOCUMENT_SIZE)
        if not (filled := sample_of(filter(None, map(str.strip, lines)), len)):
            raise EmptyFileError("the file is empty")
        by_line = _has_a_row_a_line(filled, options, named_as_lines=plain_name(path).suffix.lower() != ".json")
        self._read_rows: Callable[[], Iterator[Row]] = partial(_line_rows if by_line else _document_rows, path, options)
        if not (rows := sample_of(self._read_rows(), lambda row: row.size)):
            raise EmptyFileError("the file is empty")
        sample = _chunk(list(chain.from_iterable(in_runs(rows, path))))
        super().__init__(path, list(sample.keys()))
        if not self.columns and sample.problems:
            raise DataError(next(iter(sample.problems.values())).partition(".\n")[0])
        try:
            find_text_columns(self.columns, options)
        except DataError as error:
            if any(isinstance(value, str) for each in sample.objects for value in each.values()):
                raise DataError(f"{error}. If no column has them, convert the file to {LAYOUTS}") from error
            raise _other_layout(f"it has no texts directly under its keys, {listing(self.columns, 5)}") from error

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Chunk]:
        return (_chunk(rows, wanted) for rows in in_runs(self._read_rows(), self.path, self.chunk_rows))

    def find_later_columns(self) -> None:
        keys: dict[str, None] = {}
        for chunk in self.chunks():
            keys |= dict.fromkeys(chunk.keys())
            check_width(len(keys))
        self.columns = self.keys = list(keys)


def _chunk(rows: list[Row], wanted: Collection[str] | None = None) -> JsonChunk:
    return JsonChunk([row.place for row in rows], [row.cells[0] for row in rows], wanted)


def _not_too_deep(fields: _Object, line: str) -> _Object:
    if line.count("[") + line.count("{") > MAX_JSON_DEPTH and sum(1 for _ in levels([fields])) > MAX_JSON_DEPTH:
        raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} deep")
    return fields


def _has_a_row_a_line(lines: list[str], options: ReadOptions, named_as_lines: bool) -> bool:
    if len(lines) == 1:  # It may be a row, or hold all the rows.
        [fields] = JsonChunk([1], lines[:]).objects if len(lines[0]) <= MAX_ROW_SIZE else [{}]
        plain = [key for key, value in fields.items() if not isinstance(value, list | dict)]
        any_name_will_do = named_as_lines or options.text_columns or options.model_fields
        return bool(text_matches(plain, options) if any_name_will_do else TEXT.matches(plain, TEXT.name))
    whole = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return 2 * whole > len(lines) or not (lines[0].startswith("[") or lines[0].endswith(("{", "[", ",")))


def _line_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    lines = map(str.strip, read_lines(path, options.encoding, "surrogateescape"))
    return (Row(number, (line,), len(line)) for number, line in enumerate(lines, start=1) if line)


def _document_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    try:
        document = json.loads(read_whole(path, options.encoding, MAX_DOCUMENT_SIZE))
        for number, fields in enumerate(msgspec.convert(_unwrap(document), list[_Object]), start=1):
            try:
                line = msgspec.json.encode(fields).decode()
            except UnicodeError:
                line = json.dumps(fields)
            yield Row(f"record {number}", (line,), len(line))
    except msgspec.ValidationError as error:
        raise _other_layout("its rows are not objects") from error
    except RecursionError as error:
        raise DataError(f"the JSON is nested more than {MAX_JSON_DEPTH} deep") from error
    except ValueError as error:
        raise DataError(f"this is not valid JSON ({error}). These layouts are read: {LAYOUTS}") from error


def _unwrap(document: object) -> object:
    """The rows of `[texts]`, `{"data": [rows]}`, `{"text": [...], "label": [...]}` and pandas' like, or a lone row."""
    if isinstance(document, list) and all(isinstance(each, str) for each in document):
        return [{TEXT.name: each} for each in document]
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    nested = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    texts = document.get(TEXT.name)
    if len(nested) == 1 and not (isinstance(texts, list) and texts is not nested[0]):
        return nested[0]
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: column[key] for name, column in document.items()} for key in values[0]]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [document]


def _other_layout(evidence: str) -> DataError:
    return DataError(f"this JSON seems to be in another tool's layout: {evidence}. Convert it to {LAYOUTS}")
