"""Labelled texts from a file."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from textcnn_model.data.columns import LABEL, find_text_columns
from textcnn_model.data.example import Example, is_multi_label
from textcnn_model.data.formats import open_table
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Place, Row, as_string, describe
from textcnn_model.data.warnings import log_warnings
from textcnn_model.errors import DataError, listing
from textcnn_model.fields import join_fields, name_key


class Labelled(NamedTuple):
    examples: list[Example]
    fields: tuple[str, ...] = ()  # The names of the text columns, if the user chose them.
    file_name: str | None = None


def read_labelled(path: Path, options: ReadOptions, multi_label: bool = False) -> Labelled:
    """Every row that has a label. The others are reported, as is anything else that looks like a slip.

    An empty list of labels is an answer too, if some row has several or the file is for a `multi_label` model.
    """
    examples: list[Example] = []
    unlabelled: list[Place] = []
    with open_table(path, options) as table:
        text_columns = find_text_columns(table.columns, options)
        names = [table.columns[column] for column in text_columns]
        label_column = LABEL.find(table.columns, options.label_column)
        if label_column in text_columns:
            raise DataError(f"column {table.columns[label_column]!r} cannot hold both the texts and the labels")
        for row in table.rows:
            labels = _labels(row, row.cells[label_column], options.label_separator)
            if labels is None:
                unlabelled.append(row.place)
            else:
                examples.append(Example(_text(row, text_columns), labels, row.place))
        if not any(example.labels for example in examples):
            raise DataError(f"no row has a label in column {table.columns[label_column]!r}")
        if not any(example.text.strip() for example in examples):
            raise DataError(f"no row has a text in column {listing(names)}")
    if not multi_label and not is_multi_label(examples):
        unlabelled += [example.place for example in examples if not example.labels]
        examples = [example for example in examples if example.labels]
    log_warnings(path, examples, unlabelled)
    return Labelled(examples, _fields(names) if options.text_columns else (), path.absolute().name)


def read_texts(path: Path, options: ReadOptions) -> list[str]:
    """Every text that is not blank, whether or not the file has labels."""
    with open_table(path, options) as table:
        columns = find_text_columns(table.columns, options)
        if not (texts := [text for row in table.rows if (text := _text(row, columns)).strip()]):
            raise DataError("no row has a text")
    return texts


def _fields(names: Sequence[str]) -> tuple[str, ...]:
    """None, unless each has a name of its own. A position would pick another column in another file."""
    keys = {name_key(name) for name in names if name_key(name) and not name.isdecimal()}
    return tuple(names) if len(keys) == len(names) else ()


def _text(row: Row, columns: Sequence[int]) -> str:
    values = [_string(row, row.cells[column]) for column in columns]
    return values[0] if len(values) == 1 else join_fields(values)


def _labels(row: Row, cell: object, separator: str | None) -> tuple[str, ...] | None:
    """None for an empty cell. An empty list is different: someone looked, and no label applied."""
    if isinstance(cell, list):
        parts = [_string(row, part) for part in cell]
    elif text := _string(row, cell).strip():
        parts = text.split(separator) if separator else [text]
    else:
        return None
    # Labels that look the same are the same: spaces around them, and how an accent is encoded, do not count.
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", part.strip()) for part in parts if part.strip()))


def _string(row: Row, cell: object) -> str:
    if isinstance(cell, list | dict):
        raise DataError(f"{describe([row.place])} has a {type(cell).__name__} where a string should be")
    try:
        text = as_string(cell)
        text.encode()
    except UnicodeError as error:
        raise DataError(f"{describe([row.place])} has a cell that is not valid Unicode") from error
    return text
