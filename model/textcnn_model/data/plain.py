"""Files with no telling extension: fastText's format, a table, or just one text a line."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.delimited import has_header, read_delimited
from textcnn_model.data.lines import read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, RowTable, Table, describe, sample_of

logger = logging.getLogger(__name__)

_FASTTEXT_LABELS = re.compile(r"(?<!\S)__label__(\S+)")
_MARK_AS_A_CELL = re.compile(r"__label__[^\s,]+,(?!\s|__label__)")  # As pandas saves a column of them.


def read_plain(path: Path, options: ReadOptions) -> Table:
    filled = _filled_sample(path, options)
    if all(map(_MARK_AS_A_CELL.match, filled)):
        return read_delimited(path, options)
    if any(map(_FASTTEXT_LABELS.search, filled)):
        table = RowTable(path, [TEXT.name, LABEL.name], lambda: _fasttext_rows(path, options))
        table.label_separator = " "
        return table
    told = any(map(str.isdecimal, options.label_columns)) or options.quote_char or options.escape_char
    if told or _has_tabs(filled) or has_header(filled, options):
        return read_delimited(path, options)
    return RowTable(path, [TEXT.name], lambda: (Row(at, [line], len(line)) for at, line in _lines(path, options)))


def has_labels(path: Path, options: ReadOptions) -> bool:
    """Whether the lines have fastText's labels, or start or end with a tab-separated cell that has few values."""
    filled = _filled_sample(path, options)
    kinds = (len({line.strip().split("\t")[end] for line in filled}) for end in (0, -1))
    repeats = _has_tabs(filled) and any(2 <= each <= len(filled) / 2 for each in kinds)
    return repeats or any(map(_FASTTEXT_LABELS.match, filled))


def _fasttext_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    mended = []
    for number, line in _lines(path, options):
        if line.strip():
            marked = _FASTTEXT_LABELS.findall(line)
            labels = [label.rstrip(",;|") or label for each in marked for label in each.split("__label__")]
            if labels != marked:
                mended.append(number)
            yield Row(number, [_FASTTEXT_LABELS.sub("", line).strip(), " ".join(labels) or None], len(line))
    if mended:
        logger.warning(
            "Punctuation after a __label__ is read as a separator on %s; put only a space between labels",
            describe(mended),
        )


def _lines(path: Path, options: ReadOptions) -> Iterator[tuple[int, str]]:
    return enumerate((line.rstrip("\r\n") for line in read_lines(path, options.encoding)), start=1)


def _filled_sample(path: Path, options: ReadOptions) -> list[str]:
    return sample_of(filter(str.strip, read_lines(path, options.encoding)), len)


def _has_tabs(lines: list[str]) -> bool:
    return 2 * sum("\t" in line for line in lines) > len(lines)
