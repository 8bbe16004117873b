"""CSV, and its relatives with semicolons, tabs or bars."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from textcnn_model.data.grid import QUOTING_ADVICE, filled_sample, find_header, table_from_grid
from textcnn_model.data.limits import MAX_ROW_SIZE, too_long
from textcnn_model.data.lines import read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table, sample_of
from textcnn_model.errors import DataError

_DELIMITERS = "\t;|,"  # In order of preference. The comma is last, as texts often contain one.
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200
MIN_FULL_SHARE = 0.7

csv.field_size_limit(2 * MAX_ROW_SIZE + 1)  # The most that a sample can hold. The default is 128 KB.


class Dialect(NamedTuple):
    """Arguments of `csv.reader`."""

    delimiter: str
    quotechar: str | None
    escapechar: str | None
    skipinitialspace: bool = True


def read_delimited(path: Path, options: ReadOptions) -> Table:
    sample = sample_of(islice(read_lines(path, options.encoding), _SAMPLE_LINES), len)
    dialect = _likeliest_dialect(sample, options)
    if dialect.delimiter == "\t" and options.quote_char is None and _tabs_are_quoted(path, options, dialect):
        dialect = dialect._replace(quotechar='"')
    if all(len(row.cells) < 2 for row in _parse(sample, dialect)):  # One column, so a tab further down is text.
        dialect = dialect._replace(delimiter=_NO_DELIMITER)
    dialect = dialect._replace(skipinitialspace=_is_spaced_out(sample, dialect))
    table = table_from_grid(
        path, lambda: _parse(read_lines(path, options.encoding), dialect, strict=True), options, delimited=True
    )
    table.delimiter = dialect.delimiter
    return table


def has_header(sample: list[str], options: ReadOptions) -> bool:
    """A text may begin "Email, phone and ...", but then few of the lines below it have as many cells."""
    rows = filled_sample(_parse(sample, _likeliest_dialect(sample, options)))
    if (header := find_header(rows, options)) is None:
        return False
    return sum(len(row.cells) >= len(rows[header].cells) for row in rows[header:]) >= MIN_FULL_SHARE * len(
        rows[header:]
    )


def _likeliest_dialect(sample: list[str], options: ReadOptions) -> Dialect:
    def fitness(dialect: Dialect) -> tuple[bool, int]:
        """Whether it reveals a header, then how many lines it splits into the same number of cells."""
        rows = filled_sample(_parse(sample, dialect))
        header = find_header(rows, options)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if header is not None and len(rows[header].cells) == 1:  # One column: any delimiter is part of a text.
            return True, -widths.total()
        return header is not None, max(widths.values(), default=0)

    quote = '"' if options.quote_char is None else options.quote_char or None
    escape = (
        None if options.escape_char == quote else options.escape_char or None
    )  # A doubled quote mark is always read.
    dialects = (
        Dialect(each, None if each == "\t" and options.quote_char is None else quote, escape)
        for each in _DELIMITERS
        if each not in (quote, escape)
    )
    return max(dialects, key=fitness)


def _parse(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(lines, strict=strict, **dialect._asdict())
    line = 1
    try:
        for cells in reader:
            last = reader.line_num
            yield Row(line, cells, len(" ".join(cells)), None, last > line and _each_line_is_a_row(cells, dialect))
            line = last + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(f"line {line}, which may have a quote mark that never closes,") from error
        mark = dialect.quotechar or '"'
        raise DataError(
            f"line {line} has a quote mark that does not close at the end of its cell; put the whole cell in quotes "
            f"and write each {mark} inside it as {mark * 2} or, {QUOTING_ADVICE}"
        ) from error


def _each_line_is_a_row(cells: list[str], dialect: Dialect) -> bool:
    """A stray quote mark in one row and another further down make one valid cell of the rows between."""
    delimiter = dialect.delimiter
    row = delimiter.join(cells)
    if len(cells) < 2 or any(line.count(delimiter) != len(cells) - 1 for line in row.splitlines() if line):
        return False
    return not re.search(rf"{re.escape(delimiter)}\s", row)  # In prose, a space follows a comma.


def _is_spaced_out(sample: list[str], dialect: Dialect) -> bool:
    """Whether a space after a separator is the file's style, as in `1, "a, b"`, rather than part of a cell."""
    kept = [row.cells for row in _parse(sample, dialect._replace(skipinitialspace=False))]
    unquoted = [cell for cells in kept for cell in cells[1:] if cell and not {dialect.delimiter, '"', "\n"} & set(cell)]
    if unquoted and all(cell.startswith(" ") for cell in unquoted):
        return True
    skipped = (row.cells for row in _parse(sample, dialect))
    return any(list(map(str.strip, a)) != list(map(str.strip, b)) for a, b in zip(kept, skipped, strict=False))


def _tabs_are_quoted(path: Path, options: ReadOptions, dialect: Dialect) -> bool:
    """Spreadsheets quote the cells of a TSV file, and scripts do not: in theirs a quote mark is just text.

    A script's file, if read as quoted, either fails to parse or gets whole rows inside one cell.
    """
    rows = _parse(read_lines(path, options.encoding), dialect._replace(quotechar='"'), strict=True)
    try:
        if not sum("\n" in cell or "\r" in cell for row in rows for cell in row.cells if "\t" in cell):
            return True
    except DataError:
        return False
    below_titles = dropwhile(lambda line: "\t" not in line, read_lines(path, options.encoding))
    return len({line.count("\t") for line in below_titles if line.strip()}) > 1
