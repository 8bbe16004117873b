"""Texts and labels as Python users hold them: in lists, arrays, or pandas, polars and Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from textcnn_model.errors import InvalidInputError
from textcnn_model.fields import Text, name_key


def is_frame(data: object) -> bool:
    """Iterating over one gives its columns, or their names."""
    return hasattr(type(data), "columns")


def frame_columns(frame: Any) -> dict[str, Any]:
    names = list(getattr(frame, "column_names", None) or frame.columns)
    if len(set(map(str, names))) < len(names):
        raise InvalidInputError("two columns of the table have one name; rename one of them")
    return {str(name): frame[name] for name in names}


def plain_values(column: Any) -> list[Any]:
    """Python's own values, with None for each kind of missing one."""
    return [_plain(value) for value in _iterable(column)]


def checked_texts(texts: Iterable[Text], fields: Sequence[str] = ()) -> Iterator[str | dict[str, str | None]]:
    """A table is read by the model's `fields`."""
    if isinstance(texts, str | Mapping):
        raise InvalidInputError("expected a list of texts, not one text; put it in a list")
    for index, text in enumerate(_records(texts, fields) if is_frame(texts) else _iterable(texts)):
        if isinstance(text, str):
            yield text
        elif isinstance(text, Mapping):
            yield {str(name): _checked_field(value, index, name) for name, value in text.items()}
        elif _plain(text) is None:
            raise InvalidInputError(
                f"texts[{index}] is missing ({text}), not str; drop it, or make it an empty text, as fillna('') does"
            )
        else:
            raise InvalidInputError(f"texts[{index}] is {type(text).__name__}, not str")


def _records(frame: object, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    columns = {name_key(name): column for name, column in frame_columns(frame).items()}
    if not fields or not columns.keys() >= set(map(name_key, fields)):
        needed = f"a table with the columns {', '.join(fields)}" if fields else 'one column, as in frame["text"]'
        raise InvalidInputError(f"expected a list of texts, not this table; pass {needed}")
    rows = zip(*(_iterable(columns[name_key(field)]) for field in fields), strict=True)
    return (dict(zip(fields, row, strict=True)) for row in rows)


def _iterable(column: Any) -> Iterable[Any]:
    """Arrow's columns would give Arrow's values, and the others are quicker this way."""
    column = column.toarray() if hasattr(column, "toarray") else column  # A sparse matrix.
    if not isinstance(column, Iterable) and not hasattr(column, "to_pylist"):
        raise InvalidInputError(f"expected a list or a column, not {type(column).__name__}")
    convert = next(filter(None, (getattr(column, name, None) for name in ("to_pylist", "to_list", "tolist"))), None)
    values: Iterable[Any] = convert() if convert else column
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)  # NumPy's strings are a subclass.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(each) for each in (value if isinstance(value, Sequence) else sorted(value))]
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, Real) and value != value)
    return None if is_missing else value


def _checked_field(value: object, index: int, name: str) -> str | None:
    if isinstance(plain := _plain(value), str | None):
        return plain
    raise InvalidInputError(f"texts[{index}][{name!r}] is {type(value).__name__}, not str")
