"""Labelled texts from a file."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from textcnn_model.data.cells import as_string, text_of
from textcnn_model.data.columns import find_label_columns, find_text_columns, label_matches, text_matches
from textcnn_model.data.example import Example
from textcnn_model.data.formats import Part, find_parts, open_table
from textcnn_model.data.labels import Cell, as_cell, for_each_row, read_labels, with_class_names
from textcnn_model.data.lines import naming_the_file
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import LAYOUTS
from textcnn_model.data.splits import refuse_split_parts
from textcnn_model.data.table import Place, Table, describe
from textcnn_model.data.warnings import log_warnings
from textcnn_model.errors import DataError, listing
from textcnn_model.fields import name_key

logger = logging.getLogger(__name__)


class Labelled(NamedTuple):
    examples: list[Example]
    fields: tuple[str, ...] = ()  # The names of the text columns, if the user chose them.
    file_name: str | None = None
    unlabelled: Sequence[str] = ()


class _Columns(NamedTuple):
    places: list[Place]
    texts: list[str]
    labels: list[Cell]
    text_names: list[str]
    label_names: list[str]


def read_labelled(
    path: Path, options: ReadOptions, multi_label: bool = False, model_labels: Collection[str] = ()
) -> Labelled:
    """Every row that has a label, and the texts of the others. Anything that looks like a slip is reported.

    An empty list of labels is an answer too, if some row has several or the file is for a `multi_label` model.
    Where a label has several spellings, such as `1` and `1.0`, the one in `model_labels` is used.
    """
    with naming_the_file(path):
        parts = find_parts(path)
        refuse_split_parts(path, [part.name for part in parts])
    if len(parts) > 1:
        logger.info("%s: its %d files are read as one table", path, len(parts))
    first, *others = (_read_part(part, options, model_labels, len(parts) > 1) for part in parts)
    places, texts, cells, text_names, label_names = first
    for other in others:
        places += other.places
        texts += other.texts
        cells += other.labels
    with naming_the_file(path):
        row_labels, probabilities = read_labels(cells, places, options.label_separator, multi_label, model_labels)
        rows = list(zip(texts, row_labels, places, strict=True))
        examples = [
            Example(text, labels, place, soft)
            for (text, labels, place), soft in zip(rows, probabilities, strict=True)
            if labels is not None
        ]
        if not any(example.labels for example in examples):
            raise DataError(f"no row has a label in column {listing(label_names)}")
        if not any(example.text.strip() for example in examples):
            raise DataError(f"no row has a text in column {listing(text_names)}")
    unlabelled = {place: text for text, labels, place in rows if labels is None and text.strip()}
    log_warnings(path, examples, list(unlabelled), model_labels)
    fields = _fields(text_names) if options.text_columns else ()
    return Labelled(examples, fields, path.absolute().name, list(unlabelled.values()))


def read_texts(path: Path, options: ReadOptions) -> list[str]:
    """Every text that is not blank, whether or not the file has labels. A lone column needs no usual name."""
    with naming_the_file(path):
        parts = find_parts(path)
    texts: list[str] = []
    for part in parts:
        with naming_the_file(part.path):
            table = open_table(part, options)
            if (lone := len(table.columns) == 1) and not text_matches(table.columns, ReadOptions()):
                logger.info("%s: the texts are read from its only column, headed %s", path, listing(table.columns))
            for places, cells in _cells(table, [0] if lone else find_text_columns(table.columns, options)):
                texts += filter(str.strip, for_each_row(text_of, cells, places))
    if not texts:
        raise DataError(f"{path}: no row has a text")
    return texts


def _read_part(part: Part, options: ReadOptions, model_labels: Collection[str], one_of_several: bool) -> _Columns:
    with naming_the_file(part.path):
        table = open_table(part, options)
        if len(label_matches(table.columns, options)) < max(len(options.label_columns), 1):
            table.find_later_columns()  # The file may start with its unlabelled rows.
        texts, labels = find_text_columns(table.columns, options), find_label_columns(table.columns, options)
        text_names, label_names = ([table.columns[index].strip() for index in each] for each in (texts, labels))
        if both := [table.columns[index] for index in labels if index in texts]:
            raise DataError(f"column {listing(both)} cannot hold both the texts and the labels")

        def label_cell(row: Sequence[object]) -> Cell:
            if len(labels) > 1:
                return dict(zip(labels.values(), (as_string(cell).strip() for cell in row[len(texts) :]), strict=True))
            cell = as_cell(row[-1])
            if table.label_separator and isinstance(cell, str) and table.label_separator in cell:
                return cell.replace(options.label_separator or " ", table.label_separator).split(table.label_separator)
            return cell

        _refuse_rejected_rows(table, [*texts, *labels])
        read = _Columns([], [], [], text_names, label_names)
        for places, rows in _cells(table, [*texts, *labels]):
            read.texts.extend(for_each_row(lambda row: text_of(row[: len(texts)]), rows, places))
            read.labels.extend(for_each_row(label_cell, rows, places))
            read.places.extend([f"{part.name} {describe([each])}" for each in places] if one_of_several else places)
    if names := table.class_names(table.keys[min(labels)]):
        return read._replace(labels=with_class_names(read.labels, names, model_labels))
    return read


def _refuse_rejected_rows(table: Table, in_use: list[int]) -> None:
    """Prodigy saves the label that it suggested, even if the answer was no."""
    answer = [index for index, name in enumerate(table.columns) if name == "answer" and index not in in_use]
    for places, rows in _cells(table, answer) if answer else ():
        if rejected := [place for place, row in zip(places, rows, strict=True) if row[0] in ("reject", "ignore")]:
            raise DataError(
                f"this seems to be Prodigy's layout, and the label was not accepted on {describe(rejected)}. "
                f"Leave out such rows, or convert the file to {LAYOUTS}"
            )


def _cells(table: Table, columns: list[int]) -> Iterator[tuple[list[Place], list[tuple[object, ...]]]]:
    """Each chunk's places, and its rows with only these columns. A broken row is an error."""
    keys = [table.keys[index] for index in columns]
    for chunk in table.chunks(keys):
        for problem in chunk.problems.values():
            raise DataError(problem.partition(".\n")[0])  # The rest is the row's content.
        yield list(map(chunk.place, range(len(chunk)))), list(zip(*map(chunk.values, keys), strict=True))


def _fields(names: Sequence[str]) -> tuple[str, ...]:
    """None, unless each has a name of its own. A position would pick another column in another file."""
    keys = {name_key(name) for name in names if name_key(name) and not name.isdecimal()}
    return tuple(names) if len(keys) == len(names) else ()
