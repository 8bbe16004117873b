"""A cell of any type, as text."""

import base64
import datetime
import json
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from textcnn_model.errors import DataError
from textcnn_model.fields import join_fields

json_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda value: as_text(value))


class CellError(DataError):
    """One cell cannot be used. The message goes after its place, as in "line 7 has ..."."""


class NoValue:
    """A workbook's error, such as #N/A, or a formula that was saved without its result."""

    def __init__(self, shown: str) -> None:
        self.shown = shown

    def __str__(self) -> str:
        return self.shown


def as_text(cell: object) -> str:
    """How a cell is written in a text file. Strings are never interpreted: `NA` and `007` stay as they are."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bytes():
            return base64.b64encode(cell).decode()
        case datetime.date() | datetime.time():
            return cell.isoformat()
        case bool() | float():
            return json.dumps(cell)
        case list() | dict():
            return json_encoder.encode(cell).decode()
    return str(cell)


def is_missing(cell: object) -> bool:
    """pandas has NaN for an empty cell."""
    return cell is None or cell != cell or (isinstance(cell, NoValue) and cell.shown.startswith("#"))


def as_string(cell: object) -> str:
    """A cell that should hold a text or a label."""
    if is_missing(cell):
        return ""
    if isinstance(cell, list | dict):
        raise CellError(f"has a {type(cell).__name__} where a string should be")
    if isinstance(cell, NoValue):
        raise CellError("has a formula with no saved value; open the workbook in a spreadsheet program, and save it")
    try:
        return cell.decode() if isinstance(cell, bytes) else as_text(cell)
    except UnicodeError as error:
        raise CellError("has a cell that is not UTF-8") from error


def text_of(cells: Sequence[object]) -> str:
    """The text that a model reads from a row's text columns."""
    return as_string(cells[0]) if len(cells) == 1 else join_fields(map(as_string, cells))


def levels(values: Iterable[object]) -> Iterator[list[list[object] | dict[str, object]]]:
    """The lists and objects among some values, then those inside them, and so on. It uses no recursion."""
    while level := [each for each in values if isinstance(each, list | dict)]:
        yield level
        values = (inner for each in level for inner in (each.values() if isinstance(each, dict) else each))
