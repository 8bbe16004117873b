"""Parquet, Arrow and Feather. Cells stay in Arrow's arrays until someone asks for their values."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from textcnn_model.data.limits import MAX_ROW_SIZE, SMALL_FILE, UnpackedLimit, too_long
from textcnn_model.data.lines import open_seekable
from textcnn_model.data.table import Chunk, Place, Table
from textcnn_model.errors import DataError, one_line

_MEGABYTES_ALLOWED = 512  # These formats store a repeated value once, so an ordinary file can be very small.
_CELL_SIZE = 4  # What a cell counts for, apart from any string in it.
_CHUNK_BYTES, _BATCH_BYTES = 2**22, 2**26
_ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd")


class ArrowChunk(Chunk):
    def place(self, index: int) -> Place:
        return f"row {self.places[index]}"

    def values(self, key: str) -> list[object]:
        return python_values(self.column(key))


class _ColumnarTable(Table):
    """`partitions` are the columns that a data set keeps in its folders' names."""

    def __init__(self, path: Path, schema: pa.Schema, partitions: dict[str, str | None]) -> None:
        self._stored, self._limit = schema, UnpackedLimit(path, _MEGABYTES_ALLOWED)
        self._partitions = {name: value for name, value in partitions.items() if name not in schema.names}
        # pandas keeps an index that counts evenly in the metadata alone.
        self._counters = {
            str(each["name"] or "index"): numbers
            for each in (schema.pandas_metadata or {}).get("index_columns", [])
            if isinstance(each, dict) and (each["name"] or (each["start"], each["step"]) != (0, 1))
            if len(numbers := range(each["start"], each["stop"], each["step"])) == self.row_count
        }
        super().__init__(path, [*schema.names, *self._counters, *self._partitions])
        fields = [*schema, *(pa.field("", pa.int64()) for _ in self._counters)]
        fields += [pa.field("", pa.string())] * len(self._partitions)
        self.schema = pa.schema(map(pa.Field.with_name, fields, self.keys), None if self._counters else schema.metadata)

    def chunks(self, wanted: Collection[str] | None = None, rows: range = range(2**62)) -> Iterator[Chunk]:
        stored = self.keys[: len(self._stored)]
        chosen = stored if wanted is None or stored != self._stored.names else [key for key in stored if key in wanted]
        names = None if chosen == stored else chosen
        if self.path.stat().st_size <= SMALL_FILE:
            for _ in self._slices(names, rows):  # Only to check the limits before any work is done.
                pass
        for start, batch, is_whole in self._slices(names, rows):
            # A slice would be pickled with all of its batch.
            arrays = batch.columns if is_whole else [pa.concat_arrays([each]) for each in batch.columns]
            arrays += [pa.array(numbers[start : start + len(batch)], pa.int64()) for numbers in self._counters.values()]
            arrays += [pa.repeat(pa.scalar(value, pa.string()), len(batch)) for value in self._partitions.values()]
            columns = dict(zip([*chosen, *self.keys[len(stored) :]], arrays, strict=True))
            yield ArrowChunk(range(start + 1, start + len(batch) + 1), columns, {})

    def class_names(self, key: str) -> list[str] | None:
        """Hugging Face's `ClassLabel`, alone or in a list."""
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            feature = msgspec.json.decode(self._stored.metadata[b"huggingface"])["info"]["features"][key]
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            return list(map(str, feature["names"])) or None
        return None

    def _batches(self, names: list[str] | None, rows: range) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Batches that cover `rows`, each with the index of its first row."""
        raise NotImplementedError

    def _slices(self, names: list[str] | None, rows: range) -> Iterator[tuple[int, pa.RecordBatch, bool]]:
        total = 0
        for start, batch in self._batches(names, rows):
            self._limit.check(total + len(batch) * _CELL_SIZE)
            sizes = sum(map(_sizes, batch.columns), np.zeros(len(batch), np.int64))
            if sizes.max(initial=0) > MAX_ROW_SIZE:
                raise too_long(f"row {start + sizes.argmax() + 1}")
            self._limit.check(total := total + sizes.sum())
            ends, first, stop = sizes.cumsum(), max(rows.start - start, 0), min(rows.stop - start, len(batch))
            while first < stop:
                last = min(int(ends.searchsorted(ends[first] + _CHUNK_BYTES)), first + self.chunk_rows, stop)
                yield start + first, batch[first:last], last - first == len(batch)
                first = last


class ParquetTable(_ColumnarTable):
    def __init__(self, path: Path, partitions: dict[str, str | None]) -> None:
        with _opened(path, "Parquet") as stream:
            file = _parquet_file(stream)
            self.row_count = sum(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
            super().__init__(path, file.schema_arrow, partitions)

    def _batches(self, names: list[str] | None, rows: range) -> Iterator[tuple[int, pa.RecordBatch]]:
        with _opened(self.path, "Parquet") as stream:
            file, end = _parquet_file(stream), 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if max(start, rows.start) < min(end, rows.stop):
                    size = self._safe_batch_size(stream, file, group, names)
                    for batch in file.iter_batches(size, [group], names, use_threads=False):
                        yield start, batch
                        if (start := start + len(batch)) >= rows.stop:
                            return

    def _safe_batch_size(self, stream: IO[bytes], file: Any, group: int, names: list[str] | None) -> int:
        """A batch is decoded whole, and each of its rows may be a copy of the longest string in a dictionary."""
        metadata, wanted = file.metadata.row_group(group), set(self._stored.names if names is None else names)
        leaves = [index for index, path in enumerate(file.reader.column_paths) if path[0] in wanted]
        self._limit.check(metadata.total_byte_size)
        # This comes first, as it raises an error for damaged metadata, where `metadata.column` would abort the process.
        first_row = _first_row(
            file, group, [each for each in leaves if not file.schema.column(each).max_repetition_level]
        )
        columns = {index: metadata.column(index) for index in leaves}
        stored = sum(max(each.total_uncompressed_size, each.num_values * _CELL_SIZE) for each in columns.values())
        self._limit.check(stored)
        row_bytes = max(stored // metadata.num_rows, sum(each.nbytes for each in first_row))
        coded = [at for at, each in columns.items() if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page]
        probe = _parquet_file(stream, metadata=file.metadata, read_dictionary=coded)
        for index, strings in zip(coded, _leaves(_first_row(probe, group, coded)), strict=False):
            if len(sizes := _sizes(strings)):
                values = columns[index].num_values
                row_bytes += sizes.max() * values // metadata.num_rows
                self._limit.check(sizes.mean() * (values - metadata.num_rows))  # One row's list may have them all.
        return int(max(1, min(self.chunk_rows, _BATCH_BYTES // (row_bytes + 1))))


class ArrowTable(_ColumnarTable):
    """Arrow's file format, which is also Feather, or its stream format, which Hugging Face saves."""

    def __init__(self, path: Path, partitions: dict[str, str | None]) -> None:
        with _opened(path, "Arrow") as stream:
            # pyarrow cannot say how large a batch will be. The file has that in the 8 bytes before each zstd frame.
            start = stream.read(4 * SMALL_FILE)
            frames = (each.start() for each in _ZSTD_FRAME.finditer(start) if each.start() % 8 == 0)
            sizes = (int.from_bytes(start[at - 8 : at], "little") for at in frames)
            UnpackedLimit(path, _MEGABYTES_ALLOWED).check(sum(size for size in sizes if size < 2**48))
            super().__init__(path, _arrow_reader(stream).schema, partitions)

    def _batches(self, names: list[str] | None, rows: range) -> Iterator[tuple[int, pa.RecordBatch]]:
        with _opened(self.path, "Arrow") as stream:
            reader, start = _arrow_reader(stream), 0
            is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                batch = batch if names is None else batch.select(names)
                batch.validate(full=True)  # Arrow trusts a file's offsets, and damaged ones would crash the process.
                yield start, batch
                start += len(batch)


def python_values(column: pa.Array) -> list[object]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if kind == pa.duration("ns"):
        column = column.cast(pa.duration("us"), safe=False)
    elif getattr(kind, "unit", None) == "ns" or kind == pa.date32():  # Python's own types cannot hold all of these.
        column = pc.replace_substring(column.cast(pa.string()), " ", "T")
    elif kind == pa.float32():  # Or 0.1 would become 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    try:
        values: list[object] = column.to_pylist()
    except (OverflowError, ValueError) as error:
        raise DataError(f"a column of {kind} has no text form ({one_line(error)}); score to .parquet") from error
    return values


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[IO[bytes]]:
    try:
        with open_seekable(path) as stream:
            yield stream
    except (pa.ArrowException, UnicodeError) as error:
        raise DataError(f"this is not a whole {kind} file ({one_line(error)})") from error


def _parquet_file(stream: IO[bytes], **options: Any) -> Any:
    """Buffered, so that a huge row group is not read whole. In nanoseconds, Spark's year 9999 would become 1816."""
    return pyarrow.parquet.ParquetFile(
        stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us", **options
    )


def _arrow_reader(stream: IO[bytes]) -> Any:
    stream.seek(0)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(
        stream, options=pa.ipc.IpcReadOptions(use_threads=False)
    )


def _first_row(file: Any, group: int, leaves: list[int]) -> list[pa.Array]:
    batches = file.reader.iter_batches(1, [group], leaves, use_threads=False) if leaves else ()
    return next((list(batch.columns) for batch in batches), [])


def _leaves(columns: list[pa.Array]) -> Iterator[pa.Array]:
    """The values of each of Parquet's own, innermost columns, or else their dictionary."""
    for column in columns:
        if column.type.num_fields:
            yield from _leaves(column.flatten() if pa.types.is_struct(column.type) else [column.values])
        else:
            yield column.dictionary if pa.types.is_dictionary(column.type) else column


def _sizes(column: pa.Array) -> Any:
    """Each cell's bytes, as they will be once any value that is shared has been copied."""
    kind, sizes = column.type, np.full(len(column), _CELL_SIZE, np.int64)
    if pa.types.is_dictionary(kind):
        return np.append(_sizes(column.dictionary), _CELL_SIZE)[
            column.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        ]
    if isinstance(kind, pa.BaseExtensionType):
        return _sizes(column.storage)
    if pa.types.is_struct(kind):
        return sum(map(_sizes, column.flatten()), sizes)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        offsets = column.offsets.to_numpy() if len(column) else np.zeros(1, np.int64)
        inner = _sizes(column.values[offsets[0] : offsets[-1]])
        return sizes + np.diff(np.append(0, inner.cumsum())[offsets - offsets[0]])
    if kind in (pa.string_view(), pa.binary_view()):  # Each view is 16 bytes, and starts with its length.
        views = np.frombuffer(column.buffers()[1] or b"", np.int32)[4 * column.offset :: 4][: len(column)]
        return sizes + views * column.is_valid().to_numpy(zero_copy_only=False)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return sizes + pc.binary_length(column).fill_null(0).to_numpy()
    return sizes
