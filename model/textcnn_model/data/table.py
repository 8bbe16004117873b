"""The one shape that every file format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

import msgspec

from textcnn_model.errors import listing

_SAMPLE_ROWS = 1000
_Item = TypeVar("_Item")


Place = int | str  # The line that a row starts on or, where there are no lines, such as "record 7".


class Row(msgspec.Struct, frozen=True, gc=False):
    place: Place
    cells: Sequence[object]
    problem: str | None = None  # Only when reading verbatim.


@dataclass(frozen=True)
class Table:
    """Rows are read as they are asked for. Each has one cell for each column."""

    columns: list[str]
    rows: Iterator[Row]


def peek(items: Iterator[_Item]) -> tuple[list[_Item], Iterator[_Item]]:
    """A sample from the start of a stream, and the whole stream again."""
    sample = list(islice(items, _SAMPLE_ROWS))
    return sample, chain(sample, items)


def describe(places: Sequence[Place]) -> str:
    if isinstance(places[0], str):
        return listing(places).replace("'", "")
    return f"line{'s' if len(places) > 1 else ''} {listing(places)}"


def as_string(cell: object) -> str:
    """A cell as its author would type it. Strings are never interpreted: `NA` and `007` stay as they are."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bytes():
            return cell.decode()
        case bool():
            return str(cell).lower()
        case float():  # pandas turns a column of integers with a gap into floats and NaN.
            return "" if cell != cell else str(cell).removesuffix(".0")
    return str(cell)
