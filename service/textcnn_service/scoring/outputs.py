"""The formats that a job writes. Each renders a chunk as bytes that can simply be appended to a file."""

import gzip
import json
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from textcnn_model.data.lines import plain_name
from textcnn_model.data.records import Record
from textcnn_service.scoring.columns import Added, AddedColumns
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.inputs import Chunk, Input
from textcnn_service.scoring.values import common_type, each_to_json, python_values, text_column, to_json

_FORMULA = r"^([\t\r]|\s*[=+\-@])"
_NUMBER = r"^\s*[+-](([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?%?|inf|Infinity)?\s*$"
_BYTES_PER_ROW_GROUP = 2**25


class Output:
    def __init__(self, path: Path, inputs: Sequence[Input], added: AddedColumns) -> None:
        self._path, self._added = path, added
        added.check_against(name for each in inputs for name in each.header())

    def start(self) -> bytes:
        return b""

    def render(self, chunk: Chunk, added: Added) -> bytes:
        raise NotImplementedError

    def finish(self, appended: Path) -> Path:
        """The finished file, in the same folder as the one that was appended to."""
        return appended

    def _compressed(self, content: bytes) -> bytes:
        """gzip streams can be joined end to end."""
        return gzip.compress(content, 3, mtime=0) if self._path.suffix.lower() == ".gz" else content


class JsonLines(Output):
    def start(self) -> bytes:
        return self._compressed(b"")

    def render(self, chunk: Chunk, added: Added) -> bytes:
        if chunk.table is None:
            # Each record's object is left open for our fields to go in.
            starts = [each[:-1] + b"," if each != b"{}" else b"{" for each in self._from_records(chunk.records, added)]
            return self._compressed(_json_lines(starts, added))
        names = [name for name in chunk.table.column_names if name not in added]
        theirs = {name: python_values(chunk.table[name].combine_chunks()) for name in names}
        return self._compressed(_json_lines([b"{"] * len(chunk), theirs | added))

    def _from_records(self, records: list[Record], added: Added) -> Iterator[bytes]:
        """A line of the input goes out as it came in, so even its numbers keep their spelling."""
        names = added.keys()
        for record in records:
            if not names.isdisjoint(record.fields):
                self._added.check_against(record.fields)
                yield _without(names, record)
            else:
                yield record.line.encode() if record.fields and record.line else to_json(record.fields)


class _Tabular(Output):
    """Needs all its columns before the first row."""

    _typed: bool

    def __init__(self, path: Path, inputs: Sequence[Input], added: AddedColumns) -> None:
        super().__init__(path, inputs, added)
        schemas = [each.schema(self._typed) for each in inputs]
        names = dict.fromkeys(name for schema in schemas for name in schema.names)
        added.check_against(names)
        self._theirs = pa.schema(self._field(name, schemas) for name in names if name not in added.schema.names)
        self.schema = pa.schema([*self._theirs, *added.schema], schemas[0].metadata if len(schemas) == 1 else None)

    def _field(self, name: str, schemas: list[pa.Schema]) -> pa.Field:
        return pa.field(name, pa.string())

    def _columns(self, chunk: Chunk, added: Added) -> list[pa.Array]:
        table = chunk.as_table(self._theirs)
        theirs = [
            table[field.name].combine_chunks() if field.name in table.column_names else pa.nulls(len(chunk), field.type)
            for field in self._theirs
        ]
        return [*theirs, *(pa.array(added[field.name], field.type) for field in self._added.schema)]


class Delimited(_Tabular):
    _typed = False

    def __init__(self, path: Path, inputs: Sequence[Input], added: AddedColumns) -> None:
        super().__init__(path, inputs, added)
        self._as_in_the_file = {name: own for each in inputs for name, own in each.header().items()}
        delimiter = "\t" if plain_name(path).suffix.lower() == ".tsv" else ","
        self._options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)

    def start(self) -> bytes:
        return self._lines([pa.array([self._as_in_the_file.get(name, name)]) for name in self.schema.names])

    def render(self, chunk: Chunk, added: Added) -> bytes:
        return self._lines(self._columns(chunk, added))

    def _lines(self, columns: list[pa.Array]) -> bytes:
        buffer = pa.BufferOutputStream()
        table = pa.table([_never_a_formula(text_column(each)) for each in columns], self.schema.names)
        pyarrow.csv.write_csv(table, buffer, self._options)
        return self._compressed(buffer.getvalue().to_pybytes())


class Parquet(_Tabular):
    """Parquet cannot be appended to, so chunks wait as Arrow streams."""

    _typed = True

    def table(self, chunk: Chunk, added: Added) -> pa.Table:
        try:
            columns = zip(self._columns(chunk, added), self.schema, strict=True)
            cast = [each if each.type == field.type else each.cast(field.type) for each, field in columns]
        except pa.ArrowException as error:
            raise ScoringError(f"the inputs' types do not fit one Parquet file ({error}); write .jsonl") from error
        return pa.table(cast, schema=self.schema)

    def render(self, chunk: Chunk, added: Added) -> bytes:
        buffer, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(buffer, self.schema, options=options) as writer:
            writer.write_table(self.table(chunk, added))
        content: bytes = buffer.getvalue().to_pybytes()
        return content

    def finish(self, appended: Path) -> Path:
        finished = appended.with_name("finished")
        with pa.OSFile(bytes(appended)) as streams, pyarrow.parquet.ParquetWriter(finished, self.schema) as writer:
            while streams.tell() < streams.size():
                tables, size = [], 0
                while size < _BYTES_PER_ROW_GROUP and streams.tell() < streams.size():
                    tables.append(pa.ipc.open_stream(streams).read_all())
                    size += tables[-1].nbytes
                writer.write_table(pa.concat_tables(tables))
        return finished

    def _field(self, name: str, schemas: list[pa.Schema]) -> pa.Field:
        fields = [_with_room(schema.field(name)) for schema in schemas if name in schema.names]
        if len(fields) == len(schemas) and all(field.equals(fields[0]) for field in fields):
            return fields[0]
        try:
            return pa.field(name, common_type(field.type for field in fields))
        except pa.ArrowException as error:
            kinds = " and ".join(sorted({str(field.type) for field in fields}))
            raise ScoringError(f"{name!r} is {kinds} in different inputs; write .csv or .jsonl") from error


_OUTPUTS: dict[str, type[Output]] = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], Delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"], JsonLines),
    ".parquet": Parquet,
}


def output_kind(path: Path) -> type[Output]:
    for ending, kind in _OUTPUTS.items():
        if path.name.lower().endswith(ending):
            return kind
    raise ScoringError(f"{path} should end in .csv, .tsv or .jsonl (with or without .gz), or .parquet")


def _with_room(field: pa.Field) -> pa.Field:
    """Each row group may have categories of its own, and together they can outgrow a small index."""
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))


def _without(names: Container[str], record: Record) -> bytes:
    if record.line is None:
        return to_json({name: value for name, value in record.fields.items() if name not in names})
    try:
        spelled = msgspec.json.decode(record.line, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:  # It has a NaN.
        return json.dumps({name: value for name, value in record.fields.items() if name not in names}).encode()
    return to_json({name: value for name, value in spelled.items() if name not in names})


def _json_lines(starts: list[bytes], columns: Added) -> bytes:
    """Encoding by column, into a template, is three times as fast as a dict for each row."""
    template = b"%s" + b",".join(to_json(name).replace(b"%", b"%%") + b":%s" for name in columns) + b"}\n"
    return b"".join(map(template.__mod__, zip(starts, *map(each_to_json, columns.values()), strict=True)))


def _never_a_formula(column: pa.Array) -> pa.Array:
    if column.type != pa.string() or not pc.any(risky := pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
