"""Convert between Python's values, Arrow's columns and plain text, losing as little as the target allows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from textcnn_model.data.cells import as_text, levels
from textcnn_model.data.columnar import python_values

_EXACT_IN_A_FLOAT = 2**53
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
MAX_NESTING = 20  # Parquet's readers refuse a schema that is much deeper.
MAX_NESTED_KEYS = 1000  # Each becomes a column of its own, with a cell in every row.


def text_column(column: pa.Array) -> pa.Array:
    """Numbers and the like stay as they are, as CSV writes them plainly."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if kind in _STRINGS:
        return column.cast(pa.string())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_():
        return column
    return _strings(python_values(column))


def arrow_column(values: Sequence[object] | pa.Array, kind: pa.DataType) -> pa.Array:
    """Python's values get the type `kind`. An Arrow array keeps its own."""
    if isinstance(values, pa.Array):
        return values
    try:
        return pa.array(values, kind)
    except pa.ArrowException:
        if kind not in _STRINGS:
            raise
        return _strings(values)


class TypeFinder:
    """The one Arrow type that holds all of a column's values. If there is none, they are kept as text."""

    def __init__(self) -> None:
        self._kind: pa.DataType | None = pa.null()
        self._has_large_integers = False
        self._nested_keys: set[tuple[int, str]] = set()

    @property
    def kind(self) -> pa.DataType:
        lossy = self._has_large_integers and self._kind == pa.float64()
        return pa.string() if self._kind is None or lossy or "struct<>" in str(self._kind) else self._kind

    def see(self, values: Sequence[object]) -> None:
        kinds, known = set(map(type, values)) - {type(None)}, self._kind
        self._kind = None  # Unless these values fit.
        if known is None or (len(kinds) > 1 and kinds != {int, float}):
            return
        for depth, level in enumerate(levels(values) if kinds & {list, dict} else ()):
            self._nested_keys.update((depth, key) for each in level if isinstance(each, dict) for key in each)
            if depth >= MAX_NESTING or len(self._nested_keys) > MAX_NESTED_KEYS:
                return
        if int in kinds:
            self._has_large_integers |= any(type(each) is int and abs(each) > _EXACT_IN_A_FLOAT for each in values)
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            self._kind = common_type([known, pa.array(values).type])


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("column", kind)]) for kind in kinds]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _strings(values: Sequence[object]) -> pa.Array:
    return pa.array([None if each is None else as_text(each) for each in values], pa.string())
