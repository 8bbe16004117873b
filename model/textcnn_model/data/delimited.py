"""CSV, and its relatives with semicolons, tabs or bars."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Literal

from textcnn_model.data.grid import find_header, is_blank, table_from_grid
from textcnn_model.data.lines import read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table
from textcnn_model.errors import DataError

_DELIMITERS = "\t;|,"  # In order of preference: it is commas that texts hold most often.
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200

csv.field_size_limit(2**31 - 1)  # The default refuses a cell over 128 KB.


def read_delimited(path: Path, options: ReadOptions) -> Table:
    sample = list(islice(read_lines(path, options.encoding), _SAMPLE_LINES))
    delimiter = max(_DELIMITERS, key=lambda candidate: _fitness(sample, candidate, options))
    quoted = delimiter != "\t" or _tabs_are_quoted(path, options)
    if options.verbatim and all(len(row.cells) < 2 for row in _rows(sample, delimiter, quoted=quoted, strict=False)):
        delimiter = _NO_DELIMITER  # One column, so a tab further down is part of a text.
    skip_spaces = not options.verbatim or _is_spaced_out(sample, delimiter, quoted)
    rows = _rows(read_lines(path, options.encoding), delimiter, quoted=quoted, skip_spaces=skip_spaces)
    return table_from_grid(rows, options, delimited=True)


def _rows(
    lines: Iterable[str], delimiter: str, *, quoted: bool = True, strict: bool = True, skip_spaces: bool = True
) -> Iterator[Row]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=skip_spaces)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"line {line} has a quote mark that does not close at the end of its cell; "
            'put the whole cell in quotes, and write each " inside it as ""'
        ) from error


def _is_spaced_out(sample: list[str], delimiter: str, quoted: bool) -> bool:
    """Whether a space after a separator is the file's style, as in `1, "a, b"`, rather than part of a cell."""
    kept, skipped = (
        [row.cells for row in _rows(sample, delimiter, quoted=quoted, strict=False, skip_spaces=skip)]
        for skip in (False, True)
    )
    everywhere = all(str(cell).startswith(" ") for cells in kept for cell in cells[1:] if cell)
    return (everywhere and any(cells[1:] for cells in kept)) or list(map(len, kept)) != list(map(len, skipped))


def _fitness(sample: list[str], delimiter: str, options: ReadOptions) -> tuple[bool, int]:
    """Whether a delimiter reveals a header, then how many lines it splits into the same number of cells."""
    rows = [row for row in _rows(sample, delimiter, quoted=delimiter != "\t", strict=False) if not is_blank(row)]
    header = find_header(rows, options)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if header is not None and len(rows[header].cells) == 1:  # One column: any delimiter is part of a text.
        return True, -widths.total()
    return header is not None, max(widths.values(), default=0)


def _tabs_are_quoted(path: Path, options: ReadOptions) -> bool:
    """Spreadsheets quote the cells of a TSV file, and scripts do not: in theirs a quote mark is just text.

    Read as quoted, a script's file either breaks or has whole rows inside a cell, though each line is a row as it is.
    """
    try:
        cells = [
            str(cell)
            for row in _rows(read_lines(path, options.encoding), "\t")
            for cell in row.cells
            if "\t" in str(cell)
        ]
    except DataError:
        return False
    if not any("\n" in cell or "\r" in cell for cell in cells):
        return True
    below_titles = dropwhile(lambda line: "\t" not in line, read_lines(path, options.encoding))
    return len({line.count("\t") for line in below_titles if line.strip()}) > 1
