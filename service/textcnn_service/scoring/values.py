"""Convert between Python's values, Arrow's columns and plain text, losing as little as the target allows."""

import base64
import datetime
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from textcnn_service.scoring.errors import ScoringError

_EXACT_IN_A_FLOAT = 2**53
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda value: as_text(value))
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError)


def to_json(value: object) -> bytes:
    return _encoder.encode(value)


def each_to_json(values: Sequence[object]) -> list[bytes]:
    return _encoder.encode_lines(values).split(b"\n")[:-1]


def as_text(value: object) -> str | None:
    match value:
        case None | str():
            return value
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bool() | float():
            return json.dumps(value)
        case list() | dict():
            return to_json(value).decode()
    return str(value)


def text_column(column: pa.Array) -> pa.Array:
    """Numbers and the like stay as they are, as CSV writes them plainly."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_():
        return column
    return pa.array(map(as_text, python_values(column)), pa.string())


def python_values(column: pa.Array) -> list[object]:
    finer = getattr(column.type, "unit", None) == "ns" and not pa.types.is_duration(column.type)
    if finer or column.type == pa.date32():  # Than Python's times, or with later years than its dates.
        column = pc.replace_substring(column.cast(pa.string()), " ", "T")
    elif column.type == pa.duration("ns"):
        column = column.cast(pa.duration("us"), safe=False)
    elif column.type == pa.float32():  # Or 0.1 would become 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    try:
        values: list[object] = column.to_pylist()
    except (OverflowError, ValueError) as error:
        raise ScoringError(f"a column of {column.type} cannot be written as text ({error}); write .parquet") from error
    return values


def column_of(values: Sequence[object], kind: pa.DataType) -> pa.Array:
    return pa.array(map(as_text, values) if kind == pa.string() else values, kind, size=len(values))


class TypeFinder:
    """The one Arrow type that holds all of a column's values. If there is none, they are kept as text."""

    def __init__(self) -> None:
        self._kind: pa.DataType | None = pa.null()
        self._has_large_integers = False

    @property
    def kind(self) -> pa.DataType:
        lossy = self._has_large_integers and self._kind == pa.float64()
        return pa.string() if self._kind is None or lossy or "struct<>" in str(self._kind) else self._kind

    def see(self, values: Sequence[object]) -> None:
        kinds, known = set(map(type, values)) - {type(None)}, self._kind
        self._kind = None  # Unless these values fit.
        if known is None or (len(kinds) > 1 and kinds != {int, float}):
            return
        if int in kinds:
            self._has_large_integers |= any(type(each) is int and abs(each) > _EXACT_IN_A_FLOAT for each in values)
        with suppress(*_CONVERSION_ERRORS):
            self._kind = common_type([known, pa.array(values).type])


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("column", kind)]) for kind in kinds]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
