"""Labelled and unlabelled texts from files."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textcnn_model.data.cells import as_string, text_of
from textcnn_model.data.columns import find_label_columns, find_text_columns, label_matches, text_matches
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import text_hashes
from textcnn_model.data.labels import Cell, as_cell, for_each_row, read_labels, with_class_names
from textcnn_model.data.lines import naming_the_file
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import LAYOUTS
from textcnn_model.data.source import DataSource, Piece, files_source
from textcnn_model.data.table import Place, Table, describe
from textcnn_model.data.warnings import log_warnings
from textcnn_model.errors import DataError, NoLabelsError, listing
from textcnn_model.fields import name_key

logger = logging.getLogger(__name__)


class Layout(NamedTuple):
    """Which columns of one file were read as what."""

    keys: list[str]
    texts: list[str]
    labels: list[str]
    delimiter: str | None


class Labelled(NamedTuple):
    examples: list[Example]
    fields: tuple[str, ...] = ()  # The names of the text columns, if the user chose them.
    file_name: str | None = None
    unlabelled: Sequence[str] = ()
    unlabelled_rows: Sequence[int] = ()  # Where each of those is in `places`.
    places: Sequence[Place] = ()  # Of every row.
    layouts: Sequence[Layout] = ()  # Of each file.
    names: Sequence[Example] = ()  # For each label that the user listed, its name and description as a text.


class _Columns(NamedTuple):
    places: list[Place]
    texts: list[str]
    labels: list[Cell]
    text_names: list[str]
    layout: Layout
    why_no_labels: str = ""


def read_labelled(
    source: Path | DataSource,
    options: ReadOptions,
    multi_label: bool = False,
    model_labels: Collection[str] = (),
    labels_needed: bool = True,
) -> Labelled:
    """Every row that has a label, and the texts of the others. Anything that looks like a slip is reported.

    An empty list of labels is an answer too, if some row has several or the file is for a `multi_label` model.
    Where a label has several spellings, such as `1` and `1.0`, the one in `model_labels` is used.
    Of several files, some may have no label column. A labelled row stands in for its unlabelled copies.
    """
    source = files_source([source]) if isinstance(source, Path) else source
    pieces = [_read_piece(piece, options, model_labels) for piece in source.pieces]
    lacking = [each.why_no_labels for each in pieces if each.why_no_labels]
    if labels_needed and len(lacking) == len(pieces):
        raise NoLabelsError(lacking[0])
    for piece, read in zip(source.pieces, pieces, strict=True):
        if read.why_no_labels and (others := [name for name in read.layout.keys if name not in read.layout.texts]):
            advice = f"if one of {listing(others)} holds labels, rename it, or name it with --label-column"
            logger.warning("%s has no label column, so its rows are read as unlabelled; %s", piece.title, advice)
    places = [place for each in pieces for place in each.places]
    texts, cells = [text for each in pieces for text in each.texts], [cell for each in pieces for cell in each.labels]
    text_names, layouts = pieces[0].text_names, [each.layout for each in pieces]
    with naming_the_file(source.title):
        row_labels, probabilities = read_labels(cells, places, options.label_separator, multi_label, model_labels)
    rows = zip(texts, row_labels, places, probabilities, strict=True)
    examples = [Example(text, labels, place, soft) for text, labels, place, soft in rows if labels is not None]
    if labels_needed and not any(example.labels for example in examples):
        label_names = next(each.labels for each in layouts if each.labels)
        raise NoLabelsError(f"{source.title}: no row has a label in column {listing(label_names)}")
    if not any(map(str.strip, [example.text for example in examples] or texts)):
        raise DataError(f"{source.title}: no row has a text in column {listing(text_names)}")
    unlabelled = _unlabelled_rows(texts, row_labels)
    # If labels are still being gathered, a row without one is no slip.
    slips = [places[row] for row, labels in enumerate(row_labels) if labels is None and texts[row].strip()]
    log_warnings(source.title, examples, slips if labels_needed and not lacking else [], model_labels)
    fields = _fields(text_names) if options.text_columns else ()
    name = ", ".join(Path(title).absolute().name for title in source.titles)
    return Labelled(examples, fields, name, [texts[row] for row in unlabelled], unlabelled, places, layouts)


def read_texts(source: Path | DataSource, options: ReadOptions) -> list[str]:
    """Every text that is not blank, whether or not the file has labels."""
    source = files_source([source], splits_allowed=True) if isinstance(source, Path) else source
    texts: list[str] = []
    for piece in source.pieces:
        with naming_the_file(piece.title):
            table = piece.open(options)
            for places, cells in _cells(table, _text_columns(table, options)):
                texts += filter(str.strip, for_each_row(text_of, cells, places))
    if not texts:
        raise DataError(f"{source.title}: no row has a text")
    return texts


def _text_columns(table: Table, options: ReadOptions) -> list[int]:
    """A lone column needs no usual name."""
    if len(table.columns) > 1 or label_matches(table.columns, options):
        return find_text_columns(table.columns, options)
    if not text_matches(table.columns, options):
        logger.info("%s: the texts are read from its only column, headed %s", table.path.name, listing(table.columns))
    return [0]


def _unlabelled_rows(texts: list[str], labels: list[tuple[str, ...] | None]) -> list[int]:
    """Apostrophes do not tell copies apart, as a cell that looks like a formula gets one on its way to a sheet."""
    is_labelled = np.array([each is not None for each in labels])
    if is_labelled.all():
        return []
    hashes = text_hashes(text.replace("'", "") for text in texts)
    return [row for row in np.flatnonzero(~np.isin(hashes, hashes[is_labelled])).tolist() if texts[row].strip()]


def _read_piece(piece: Piece, options: ReadOptions, model_labels: Collection[str]) -> _Columns:
    with naming_the_file(piece.title):
        table, why_no_labels = piece.open(options), ""
        if len(label_matches(table.columns, options)) < max(len(options.label_columns), 1):
            table.find_later_columns()  # The file may start with its unlabelled rows.
        texts = _text_columns(table, options)
        try:
            labels = find_label_columns(table.columns, options)
        except NoLabelsError as error:
            labels, why_no_labels = {}, f"{piece.title}: {error}"
        text_keys, label_keys = ([table.keys[index] for index in each] for each in (texts, labels))
        layout = Layout(table.keys, text_keys, label_keys, table.delimiter)
        if both := [table.columns[index] for index in labels if index in texts]:
            raise DataError(f"column {listing(both)} cannot hold both the texts and the labels")

        def label_cell(row: Sequence[object]) -> Cell:
            if len(labels) > 1:
                return dict(zip(labels.values(), (as_string(cell).strip() for cell in row[len(texts) :]), strict=True))
            cell = as_cell(row[-1]) if labels else None
            if table.label_separator and isinstance(cell, str) and table.label_separator in cell:
                return cell.replace(options.label_separator or " ", table.label_separator).split(table.label_separator)
            return cell

        _refuse_rejected_rows(table, [*texts, *labels])
        read = _Columns([], [], [], [table.columns[index].strip() for index in texts], layout, why_no_labels)
        for places, rows in _cells(table, [*texts, *labels]):
            read.texts.extend(for_each_row(lambda row: text_of(row[: len(texts)]), rows, places))
            read.labels.extend(for_each_row(label_cell, rows, places))
            read.places.extend([f"{piece.prefix} {describe([each])}" for each in places] if piece.prefix else places)
    if labels and (names := table.class_names(table.keys[min(labels)])):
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
