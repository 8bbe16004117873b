"""The formats that a job writes. Each renders a chunk as bytes that can simply be appended to a file."""

import gzip
import json
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from textcnn_model.data.cells import json_encoder
from textcnn_model.data.lines import plain_name
from textcnn_model.data.records import JsonChunk
from textcnn_model.data.sheet import FORMULA, NUMBER
from textcnn_model.data.table import Chunk
from textcnn_service.scoring.columns import Added, AddedColumns
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.inputs import Input
from textcnn_service.scoring.values import arrow_column, common_type, text_column

_BYTES_PER_ROW_GROUP = 2**25


class Rendered(NamedTuple):
    content: bytes
    escaped: int = 0  # How many cells got a ' in front, to keep a spreadsheet from running them.


class Output:
    """The cells of inputs in `unescaped` are never changed."""

    def __init__(
        self, path: Path, inputs: Sequence[Input], added: AddedColumns, unescaped: Container[Input] = ()
    ) -> None:
        self._path, self._inputs, self._added, self._unescaped = path, inputs, added, unescaped
        added.check_against(key for each in inputs for key in each.table.keys)

    def start(self) -> Rendered:
        return Rendered(self._compressed(b""))

    def render(self, source: Input, chunk: Chunk, added: Added) -> Rendered:
        raise NotImplementedError

    def finish(self, appended: Path) -> Path:
        """The finished file, in the same folder as the one that was appended to."""
        return appended

    def _compressed(self, content: bytes) -> bytes:
        """gzip streams can be joined end to end."""
        return gzip.compress(content, 3, mtime=0) if self._path.suffix.lower() == ".gz" else content


class JsonLines(Output):
    def render(self, source: Input, chunk: Chunk, added: Added) -> Rendered:
        if isinstance(chunk, JsonChunk):
            # Drop each object's closing brace, so that the new fields can follow.
            starts = [each[:-1] + b"," if each != b"{}" else b"{" for each in self._own_lines(chunk, added)]
            return Rendered(self._compressed(_json_lines(starts, added)))
        theirs = {key: chunk.values(key) for key in source.table.keys if key not in added}
        return Rendered(self._compressed(_json_lines([b"{"] * len(chunk), theirs | added)))

    def _own_lines(self, chunk: JsonChunk, added: Added) -> Iterable[bytes]:
        """A line of the input goes out as it came in, so even its numbers keep their spelling."""
        names = added.keys()
        for fields, line in zip(chunk.objects, chunk.lines, strict=True):
            if names.isdisjoint(fields.keys()):
                yield line.encode() if fields else b"{}"
            else:
                self._added.check_against(fields)
                yield _without(names, line)


class _Tabular(Output):
    """Needs all its columns before the first row."""

    _typed: bool

    def __init__(
        self, path: Path, inputs: Sequence[Input], added: AddedColumns, unescaped: Container[Input] = ()
    ) -> None:
        super().__init__(path, inputs, added, unescaped)
        schemas = [each.schema(self._typed) for each in inputs]
        fields: dict[str, list[pa.Field]] = {}
        for field in (field for schema in schemas for field in schema):
            fields.setdefault(field.name, []).append(field)
        added.check_against(fields)
        self._theirs = [self._field(alike) for name, alike in fields.items() if name not in added.names]
        self.schema = pa.schema([*self._theirs, *added.schema], schemas[0].metadata if len(schemas) == 1 else None)

    def _field(self, alike: list[pa.Field]) -> pa.Field:
        """One field for the inputs' fields of one name."""
        return pa.field(alike[0].name, pa.string())

    def _columns(self, chunk: Chunk, added: Added) -> list[pa.Array]:
        keys = chunk.keys()
        theirs = [
            arrow_column(chunk.column(field.name), field.type)
            if field.name in keys
            else pa.nulls(len(chunk), field.type)
            for field in self._theirs
        ]
        return [*theirs, *(pa.array(added[field.name], field.type) for field in self._added.schema)]


class Delimited(_Tabular):
    _typed = False

    def start(self) -> Rendered:
        tables = [each.table for each in self._inputs]
        as_in_the_file = {key: name for table in tables for key, name in zip(table.keys, table.columns, strict=True)}
        header = [pa.array([as_in_the_file.get(name, name)]) for name in self.schema.names]
        return self._lines(header, keep_theirs=any(each in self._unescaped for each in self._inputs))

    def render(self, source: Input, chunk: Chunk, added: Added) -> Rendered:
        return self._lines(list(map(text_column, self._columns(chunk, added))), source in self._unescaped)

    def _lines(self, columns: list[pa.Array], keep_theirs: bool) -> Rendered:
        escaped = 0
        if self._added.options.escape_formulas:
            for index in range(len(self._theirs) if keep_theirs else 0, len(columns)):
                columns[index], count = _escape_formulas(columns[index])
                escaped += count
        buffer, delimiter = pa.BufferOutputStream(), "\t" if plain_name(self._path).suffix.lower() == ".tsv" else ","
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, self.schema.names), buffer, options)
        return Rendered(self._compressed(buffer.getvalue().to_pybytes()), escaped)


class Parquet(_Tabular):
    """Parquet cannot be appended to, so chunks are saved as Arrow streams and converted at the end."""

    _typed = True

    def table(self, chunk: Chunk, added: Added) -> pa.Table:
        try:
            columns = zip(self._columns(chunk, added), self.schema, strict=True)
            cast = [each if each.type == field.type else each.cast(field.type) for each, field in columns]
        except pa.ArrowException as error:
            raise ScoringError(f"the inputs' types do not fit one Parquet file ({error}); write .jsonl") from error
        return pa.table(cast, schema=self.schema)

    def render(self, source: Input, chunk: Chunk, added: Added) -> Rendered:
        buffer, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(buffer, self.schema, options=options) as writer:
            writer.write_table(self.table(chunk, added))
        return Rendered(buffer.getvalue().to_pybytes())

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

    def _field(self, alike: list[pa.Field]) -> pa.Field:
        name, fields = alike[0].name, list(map(_with_wide_indices, alike))
        if len(fields) == len(self._inputs) and all(field.equals(fields[0]) for field in fields):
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


def _with_wide_indices(field: pa.Field) -> pa.Field:
    """Each row group may have categories of its own, and together they can outgrow a small index."""
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))


def _without(names: Container[str], line: str) -> bytes:
    try:
        spelled = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:  # It has a NaN.
        return json.dumps({name: value for name, value in json.loads(line).items() if name not in names}).encode()
    return json_encoder.encode({name: value for name, value in spelled.items() if name not in names})


def _json_lines(starts: list[bytes], columns: Added) -> bytes:
    """Encoding by column, into a template, is three times as fast as a dict for each row."""
    template = b"%s" + b",".join(json_encoder.encode(name).replace(b"%", b"%%") + b":%s" for name in columns) + b"}\n"
    cells = (json_encoder.encode_lines(values).split(b"\n")[:-1] for values in columns.values())
    return b"".join(map(template.__mod__, zip(starts, *cells, strict=True)))


def _escape_formulas(column: pa.Array) -> tuple[pa.Array, int]:
    """The column with a ' before each cell that a spreadsheet would run, and how many there are."""
    if column.type != pa.string() or not (risky := pc.match_substring_regex(column, FORMULA)).true_count:
        return column, 0
    risky = pc.and_not(risky, pc.match_substring_regex(column, NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column), risky.true_count
