"""Labelled texts from a file."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.formats import open_table
from textcnn_model.data.layout import Layout
from textcnn_model.data.table import Row, as_string
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    text: str
    label: str
    line: int


def read_examples(path: Path, layout: Layout) -> list[Example]:
    """Every row that has a label. The others are reported by line."""
    with open_table(path, layout) as table:
        text_column = TEXT.find(table.columns, layout.text_column)
        label_column = LABEL.find(table.columns, layout.label_column)
        if text_column == label_column:
            raise DataError(f"column {table.columns[text_column]!r} cannot hold both the texts and the labels")
        rows = [Example(_cell(row, text_column), _label(_cell(row, label_column)), row.line) for row in table.rows]
        examples = [example for example in rows if example.label]
        if not examples:
            raise DataError(f"no row has a label in column {table.columns[label_column]!r}")
        if not any(example.text.strip() for example in examples):
            raise DataError(f"no row has a text in column {table.columns[text_column]!r}")
    if empty := [example for example in examples if not example.text.strip()]:
        logger.warning("%s: the text is empty on %s", path, lines_of(empty))
    _report_lookalikes(path, examples)
    if unlabelled := [example for example in rows if not example.label]:
        logger.warning("%s: left out for having no label: %s", path, lines_of(unlabelled))
    return examples


def lines_of(examples: Sequence[Example]) -> str:
    return f"line{'s' if len(examples) > 1 else ''} {listing(example.line for example in examples)}"


def _report_lookalikes(path: Path, examples: Sequence[Example]) -> None:
    """`Spam` beside `spam` is probably a slip, but only the user knows."""
    commonest: dict[str, str] = {}
    for label, _ in Counter(example.label for example in examples).most_common():
        twin = commonest.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            lines = lines_of([example for example in examples if example.label == label])
            logger.warning("%s: %r (%s) looks like %r, but counts as another label", path, label, lines, twin)


def _cell(row: Row, column: int) -> str:
    cell = row.cells[column]
    if isinstance(cell, list | dict):
        raise DataError(f"line {row.line} has a {type(cell).__name__} where a string should be")
    return as_string(cell)


def _label(cell: str) -> str:
    """Labels that look alike are alike: spaces around them, and how an accent is encoded, do not count."""
    return unicodedata.normalize("NFC", cell.strip())
