"""Whatever a caller gives as data, made into a source of tables."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from textcnn_model.arguments import frame_columns, is_frame, plain_values
from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.source import DataSource, Piece, files_source
from textcnn_model.data.table import Chunk, Table
from textcnn_model.errors import InvalidInputError, listing
from textcnn_model.fields import name_key

logger = logging.getLogger(__name__)

_TITLE = "the data"


class Files(tuple[str | os.PathLike[str], ...]):
    """Marks several strings as the names of files. A plain list of strings is a list of texts."""


class _MemoryTable(Table):
    def __init__(self, columns: dict[str, list[Any]]) -> None:
        super().__init__(Path(_TITLE), list(columns))
        self._values = columns

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Chunk]:
        rows = len(next(iter(self._values.values())))
        yield Chunk([f"row {row}" for row in range(rows)], self._values, {})


def files_in_data(data: object) -> Sequence[str | os.PathLike[str]]:
    """Empty if it is data in memory."""
    if isinstance(data, str | os.PathLike):
        return [data]
    is_paths = isinstance(data, list | tuple) and all(isinstance(each, os.PathLike) for each in data)
    return data if isinstance(data, list | tuple) and (is_paths or isinstance(data, Files)) else ()


def source_of(
    texts: Any, labels: Any, options: ReadOptions, fields: Sequence[str] | None = None, splits_allowed: bool = False
) -> tuple[DataSource, ReadOptions]:
    """`labels` is a column of them, the name of one, or None. `fields` are those of the model at hand, if any."""
    is_named = isinstance(labels, str)
    if is_named:
        options, labels = replace(options, label_columns=(labels,)), None
    if files := files_in_data(texts):
        if labels is not None:
            raise InvalidInputError("a file holds its own labels; leave `labels` out, or give the name of their column")
        return files_source(files, splits_allowed), options
    columns, has_fields = _text_columns(texts)
    if labels is not None:
        values = _label_cells(labels)
        if len(values) != (rows := len(next(iter(columns.values())))):
            raise InvalidInputError(
                f"there are {rows:,} texts and {len(values):,} labels; use None for a missing label"
            )
        # The frame may hold the labels too, and they must not become a part of the text.
        copy = next(
            (
                name
                for name, column in columns.items()
                if has_fields and len(columns) > 1 and _same_labels(column, values)
            ),
            None,
        )
        name, is_named = copy or LABEL.name + "s" * (LABEL.name in columns), copy is not None
        columns, options = columns | {name: values}, replace(options, label_columns=(name,))
    if has_fields and not options.text_columns and (labels is not None or is_named):
        chosen = _fields_of(columns, options.label_columns, is_named) if fields is None else fields
        options = replace(options, text_columns=tuple(chosen))
    return DataSource([_TITLE], [Piece(_TITLE, "", lambda _: _MemoryTable(columns))]), options


def _same_labels(column: list[Any], labels: list[Any]) -> bool:
    """Even if they are coded in another way, or some are left out."""
    pairs = {(repr(cell), repr(label)) for cell, label in zip(column, labels, strict=True) if label is not None}
    is_renaming = len(pairs) == len({cell for cell, _ in pairs}) == len({label for _, label in pairs})
    return bool(pairs) and is_renaming and (2 * len(pairs) <= len(labels) or column == labels)


def _fields_of(columns: dict[str, list[Any]], label_columns: Sequence[str], is_whole_table: bool) -> list[str]:
    """The columns of strings. A table that also holds its labels has more than fields, so there `text` is preferred."""
    taken = set(map(name_key, label_columns))
    names = [name for name, cells in columns.items() if name_key(name) not in taken and str in map(type, cells)]
    if is_whole_table and (own := [name for name in names if name_key(name) in TEXT.own_names]):
        return own[:1]
    if is_whole_table and len(names) > 1:
        logger.warning("Each text is joined from the columns %s; give text_column= to choose others", listing(names))
    return names


def _text_columns(texts: Any) -> tuple[dict[str, list[Any]], bool]:
    """And whether the caller named them."""
    if is_frame(texts) or isinstance(texts, Mapping):
        named = texts if isinstance(texts, Mapping) else frame_columns(texts)
        columns = {str(name): plain_values(column) for name, column in named.items()}
    else:
        values = plain_values(texts)
        if values and all(isinstance(each, list) and len(each) == 1 for each in values):  # A matrix of one column.
            values = [each for [each] in values]
        if values and not all(isinstance(each, dict) for each in values):
            return {TEXT.name: values}, False
        columns = {str(name): [each.get(name) for each in values] for name in {key: 0 for row in values for key in row}}
    if len(lengths := set(map(len, columns.values()))) != 1 or lengths == {0}:
        raise InvalidInputError("the columns have different lengths" if len(lengths) > 1 else "there are no texts")
    return columns, True


def _label_cells(labels: Any) -> list[Any]:
    if isinstance(labels, Mapping):
        raise InvalidInputError("`labels` is a dictionary; give a list of them, in the order of the texts")
    if not is_frame(labels):
        return plain_values(labels)
    columns = {name: plain_values(column) for name, column in frame_columns(labels).items()}
    rows = zip(*columns.values(), strict=True)
    return [row[0] if len(row) == 1 else dict(zip(columns, row, strict=True)) for row in rows]
