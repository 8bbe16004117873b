"""Any file that `train` reads, as chunks of rows that lose nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from textcnn_model.data.columns import find_text_columns
from textcnn_model.data.formats import naming_the_file, open_table, reader_for
from textcnn_model.data.parquet import open_parquet, read_parquet
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import Record, keys_of, read_json, read_records
from textcnn_model.data.table import Row, as_string, peek
from textcnn_model.data.workbook import read_workbook
from textcnn_model.errors import EmptyFileError
from textcnn_model.fields import join_fields
from textcnn_service.scoring.values import TypeFinder, column_of, python_values

Item = TypeVar("Item")

MAX_ROWS = 4096
_ROWS_PER_STEP = 64
_CHARACTERS_PER_CHUNK = 2**21
_BYTES_PER_CHUNK = 2**22


@dataclass
class Chunk:
    """Rows as an Arrow `table` or, if their cells can be of any type, as `records`."""

    text_columns: Sequence[Sequence[object]]
    table: pa.Table | None = None
    records: list[Record] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)  # by row

    def __len__(self) -> int:
        return len(self.text_columns[0])

    def as_table(self, schema: pa.Schema) -> pa.Table:
        """Records take the types of `schema`, which has a column for each of their fields."""
        if self.table is not None:
            return self.table
        columns = [column_of([each.fields.get(column.name) for each in self.records], column.type) for column in schema]
        return pa.table(columns, schema.names)


class Input(Protocol):
    path: Path

    def header(self) -> dict[str, str]:
        """Each column's unique name, and its name in the file, as far as the file's start shows them."""

    def schema(self, typed: bool) -> pa.Schema:
        """All the columns, even if that means reading the whole file. Only if `typed` must their types be right."""

    def chunks(self) -> Iterator[Chunk]: ...


def open_input(path: Path, read_options: ReadOptions, partitions: dict[str, str | None] | None = None) -> Input:
    read_options = replace(read_options, verbatim=True)
    with naming_the_file(path):
        reader = reader_for(path)
        try:
            if reader is read_parquet:
                return ParquetInput(path, read_options, partitions or {})
            if reader is read_json:
                return _JsonInput(path, read_options)
            return _WorkbookInput(path, read_options) if reader is read_workbook else _TextInput(path, read_options)
        except EmptyFileError:  # A night with nothing to score is not a failure.
            return _EmptyInput(path)


class ParquetInput:
    """`partitions` are the columns that a data set keeps in its folders' names."""

    def __init__(self, path: Path, read_options: ReadOptions, partitions: dict[str, str | None]) -> None:
        self.path = path
        with open_parquet(path) as file:
            self._schema = file.schema_arrow
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        self._texts = find_text_columns(self._schema.names, read_options)
        self._partitions = {name: value for name, value in partitions.items() if name not in self._schema.names}
        self._group_rows = [group.num_rows for group in groups]
        self.rows = sum(self._group_rows)
        # pandas keeps an index that counts evenly in the metadata alone.
        indices = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self._counters = {
            str(each["name"] or "index"): range(each["start"], each["stop"], each["step"])
            for each in indices
            if isinstance(each, dict) and (each["name"] or (each["start"], each["step"]) != (0, 1))
            if len(range(each["start"], each["stop"], each["step"])) == self.rows
        }
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        self._rows_per_chunk = max(1, min(MAX_ROWS, _BYTES_PER_CHUNK // (row_bytes + 1)))

    def header(self) -> dict[str, str]:
        return _unique([*self._schema.names, *self._counters, *self._partitions])

    def schema(self, typed: bool) -> pa.Schema:
        metadata = {} if self._counters else self._schema.metadata or {}
        return self._completed(self._schema.empty_table(), 0).schema.with_metadata(metadata)

    def chunks(self, rows: range | None = None) -> Iterator[Chunk]:
        rows = range(self.rows) if rows is None else rows
        with naming_the_file(self.path), open_parquet(self.path) as file:
            start = 0
            for group, size in enumerate(self._group_rows):
                end = start + size
                if start < rows.stop and rows.start < end:
                    for batch in file.iter_batches(self._rows_per_chunk, [group], use_threads=False):
                        wanted = batch[max(rows.start - start, 0) : max(rows.stop - start, 0)]
                        if len(wanted):
                            table = self._completed(pa.table(wanted), first_row=max(start, rows.start))
                            yield Chunk([python_values(wanted[index]) for index in self._texts], table)
                        start += len(batch)
                start = end

    def _completed(self, table: pa.Table, first_row: int) -> pa.Table:
        for name, numbers in self._counters.items():
            table = table.append_column(name, pa.array(numbers[first_row : first_row + len(table)], pa.int64()))
        for name, value in self._partitions.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        return table.rename_columns(list(self.header()))


class _GridInput:
    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self.path, self._read_options = path, read_options
        table = reader_for(path)(path, read_options)
        self._header, self._texts = _unique(table.columns), find_text_columns(table.columns, read_options)

    def header(self) -> dict[str, str]:
        return self._header

    def _rows_and_problems(self) -> Iterator[tuple[list[Row], dict[int, str]]]:
        with open_table(self.path, self._read_options) as table:
            for rows in _runs(table.rows, lambda row: itemgetter(*self._texts)(row.cells)):
                yield rows, {index: row.problem for index, row in enumerate(rows) if row.problem}


class _TextInput(_GridInput):
    def schema(self, typed: bool) -> pa.Schema:
        return pa.schema((name, pa.string()) for name in self._header)

    def chunks(self) -> Iterator[Chunk]:
        for rows, problems in self._rows_and_problems():
            columns = list(zip(*(row.cells for row in rows), strict=True))
            table = pa.table(list(map(_strings, columns)), list(self._header))
            yield Chunk([columns[index] for index in self._texts], table, [], problems)


class _WorkbookInput(_GridInput):
    def schema(self, typed: bool) -> pa.Schema:
        return _scan(self.chunks() if typed else (), self._header, typed)

    def chunks(self) -> Iterator[Chunk]:
        for rows, problems in self._rows_and_problems():
            records = [Record(row.place, dict(zip(self._header, row.cells, strict=True))) for row in rows]
            texts = [["" if row.cells[index] is None else row.cells[index] for row in rows] for index in self._texts]
            yield Chunk(texts, None, records, problems)


class _JsonInput:
    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self.path, self._read_options = path, read_options
        sample, _ = peek(read_records(path, read_options))
        self._keys = keys_of(sample)
        if not sample:
            raise EmptyFileError
        self._texts = [self._keys[index] for index in find_text_columns(self._keys, read_options)]

    def header(self) -> dict[str, str]:
        return _unique(self._keys)

    def schema(self, typed: bool) -> pa.Schema:
        return _scan(self.chunks(), self._keys, typed)

    def chunks(self) -> Iterator[Chunk]:
        with naming_the_file(self.path):
            for records in _runs(read_records(self.path, self._read_options), self._text_of):
                problems = {index: each.problem for index, each in enumerate(records) if each.problem}
                texts = [[each.fields.get(key) for each in records] for key in self._texts]
                yield Chunk(texts, None, records, problems)

    def _text_of(self, record: Record) -> object:
        return [record.fields.get(key) for key in self._texts]


@dataclass
class _EmptyInput:
    path: Path

    def header(self) -> dict[str, str]:
        return {}

    def schema(self, typed: bool) -> pa.Schema:
        return pa.schema([])

    def chunks(self) -> Iterator[Chunk]:
        return iter(())


def texts_of(chunk: Chunk) -> tuple[list[str], dict[int, str]]:
    """The texts of the rows that can be scored, and why each other row cannot."""
    texts, problems = [], dict(chunk.problems)
    for index, cells in enumerate(zip(*chunk.text_columns, strict=True)):
        if index in problems:
            continue
        if len(cells) == 1 and type(cells[0]) is str:
            texts.append(cells[0])
        elif all(cell is None or cell != cell for cell in cells):
            problems[index] = "the row has no text"
        elif nested := [cell for cell in cells if isinstance(cell, list | dict)]:
            problems[index] = f"the text is a {type(nested[0]).__name__}, not a string"
        else:
            try:
                texts.append(join_fields(map(as_string, cells)))
            except UnicodeError:
                problems[index] = "the text is not UTF-8"
    return texts, problems


def _runs(items: Iterator[Item], text_of: Callable[[Item], object]) -> Iterator[list[Item]]:
    """A chunk's worth at a time, judged by a sample of the texts. The same file is always cut at the same rows."""
    run: list[Item] = []
    characters = 0
    while step := list(islice(items, _ROWS_PER_STEP)):
        run += step
        characters += len(str(text_of(step[0]))) * len(step)
        if len(run) >= MAX_ROWS or characters >= _CHARACTERS_PER_CHUNK:
            yield run
            run, characters = [], 0
    if run:
        yield run


def _scan(chunks: Iterable[Chunk], names: Iterable[str], typed: bool) -> pa.Schema:
    finders = {name: TypeFinder() for name in names}
    for chunk in chunks:
        for name in keys_of(chunk.records):
            finder = finders.setdefault(name, TypeFinder())
            if typed:
                finder.see([record.fields.get(name) for record in chunk.records])
    return pa.schema((name, finder.kind if typed else pa.string()) for name, finder in finders.items())


def _strings(cells: Sequence[object]) -> pa.Array:
    """fastText's labels come as lists."""
    if not isinstance(next(filter(None, cells), None), list):
        return pa.array(cells, pa.string())
    return pa.array([" ".join(each) if isinstance(each, list) else each for each in cells], pa.string())


def _unique(names: Iterable[str]) -> dict[str, str]:
    unique: dict[str, str] = {}
    for name in (names := list(names)):
        candidate, number = name, 1
        while candidate in unique or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        unique[candidate] = name
    return unique
