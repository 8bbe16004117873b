"""Rows of cells, as a CSV file or a sheet has them, to a table: find the header, if there is one."""

import logging
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from textcnn_model.data.columns import LABEL, TEXT, text_matches
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Place, Row, Table, as_string, describe, peek
from textcnn_model.errors import DataError, EmptyFileError, listing

logger = logging.getLogger(__name__)

MAX_TITLE_ROWS = 10


def table_from_grid(rows: Iterator[Row], options: ReadOptions, *, delimited: bool) -> Table:
    """In a `delimited` file, unlike a sheet, an extra cell may be the rest of a text."""
    rows = dropwhile(is_blank, rows)
    start_of_file, rows = peek(row for row in rows if _is_a_row(row, options))
    sample = [row for row in start_of_file if not is_blank(row)]
    if not sample:
        raise EmptyFileError("the file is empty")
    start = find_header(sample, options)
    has_header = start is not None
    if start is None:
        start = _skip_titles(sample, options)
        has_header = _has_header(sample[start:], options)
    rows = dropwhile(lambda row: row is not sample[start], rows)
    for title in sample[:start]:
        logger.warning("Line %s is read as a title, not as data: %s", title.place, listing(_filled(title)))
    if has_header:
        header = next(rows)
        names = list(map(as_string, header.cells)) if options.verbatim else _strings(header)
        return Table(names, _fit(rows, len(names), delimited, options, header))
    columns = _name_columns(sample[start:], options)
    if options.header is None:
        first = ", ".join(f"{name}: {cell[:40]!r}" for name, cell in zip(columns, _strings(sample[start]), strict=True))
        logger.warning("Line %s is read as data (%s); if it is a header, pass --header", sample[start].place, first)
    return Table(columns, _fit(rows, len(columns), delimited, options))


def _is_a_row(row: Row, options: ReadOptions) -> bool:
    """A blank line never is. A line of empty cells is, though there is nothing to learn from it."""
    return (options.verbatim and (len(row.cells) > 1 or row.cells == [""])) or not is_blank(row)


def is_blank(row: Row) -> bool:
    return not any(as_string(cell).strip() for cell in row.cells)


def find_header(sample: Sequence[Row], options: ReadOptions) -> int | None:
    """The index of the first row that names both columns or, failing that, of a first row that names one."""
    if options.header is False or not sample:
        return None
    candidates = [_strings(row) for row in sample[: MAX_TITLE_ROWS + 1]]
    named = [(text_matches(each, options), LABEL.matches(each, options.label_column)) for each in candidates]
    # One name alone could be data, as in a file with no header whose first text or label is "question".
    first = _skip_titles(sample, options)
    is_data = any(_recurs(sample[first:], column) for column in range(len(candidates[first])))
    by_name = any(column and not column.isdecimal() for column in (*options.text_columns, options.label_column))
    names_one = any(named[first]) and (by_name or not is_data)
    both = next((index for index, (texts, labels) in enumerate(named) if texts and labels), None)
    if both is None:
        return first if names_one else None
    # Below a header with no label column, cells such as "email" and "topic" are data.
    by_chance = both > first and names_one and named[first][0] and TEXT.name not in map(str.casefold, candidates[both])
    return first if by_chance and len(_filled(sample[first])) + 1 >= len(_filled(sample[both])) else both


def _skip_titles(sample: Sequence[Row], options: ReadOptions) -> int:
    """The index of the first row with more than one cell filled, if one comes soon."""
    for index, row in enumerate(sample[:MAX_TITLE_ROWS]):
        # pandas heads a lone column of texts with a blank for its index.
        if len(_filled(row)) > 1 or any(text_matches(_strings(row), options)):
            return index
    return 0


def _has_header(sample: Sequence[Row], options: ReadOptions) -> bool:
    """Whether a first row with no familiar name in it is a header. A label comes again; a name does not."""
    if options.header is not None:
        return options.header
    cells = _strings(sample[0])
    numbered = cells[not cells[0] :]  # pandas numbers columns that have no names, and leaves its index's blank.
    if len(numbered) > 1 and numbered == [str(number) for number in range(len(numbered))]:
        return True
    if any(_recurs(sample, column) for column in range(len(cells))):
        return False
    if not any(column.isdecimal() for column in options.text_columns):
        return True  # No column will be found, and that error lists these cells.
    raise DataError(
        f"cannot tell whether line {sample[0].place} ({listing(cells)}) is a header; pass --header or --no-header"
    )


def _name_columns(sample: Sequence[Row], options: ReadOptions) -> list[str]:
    """Names for a file without any: positions or, with two columns of which only one repeats, roles."""
    columns = [str(position + 1) for position in range(len(sample[0].cells))]
    if len(columns) == 2 and not (options.text_columns and options.label_column):
        first, second = (len(set(_column(sample, column))) for column in range(2))
        if 1.5 * min(first, second) <= max(first, second):
            return [TEXT.name, LABEL.name] if first > second else [LABEL.name, TEXT.name]
    return columns


def _fit(
    rows: Iterator[Row], width: int, delimited: bool, options: ReadOptions, header: Row | None = None
) -> Iterator[Row]:
    named = max((at for at, name in enumerate(_strings(header), start=1) if name), default=0) if header else width
    strays: list[Place] = []
    for row in rows:
        if header and row.cells == header.cells:  # Files joined end to end.
            logger.warning("Line %s repeats the header, and is not read as data", row.place)
            continue
        overflows = len(row.cells) > width and not is_blank(Row(row.place, row.cells[width:]))
        if overflows and delimited:
            yield _too_wide(row, width, options)
            continue
        unnamed = len(row.cells) > named and not is_blank(Row(row.place, row.cells[named:]))
        if overflows or (unnamed and not options.verbatim):  # Read verbatim, a column with no name is kept.
            strays.append(row.place)
        yield row if len(row.cells) == width else Row(row.place, [*row.cells, *[None] * width][:width])
    if strays:
        logger.warning("There are cells past the last named column on %s; check that no text is cut", describe(strays))


def _too_wide(row: Row, width: int, options: ReadOptions) -> Row:
    problem = (
        f"line {row.place} has {len(row.cells)} cells, and the lines before it have {width}; "
        "put double quotes around a text that holds the separator"
    )
    if not options.verbatim:
        raise DataError(problem)
    return Row(row.place, row.cells[:width], f"{problem}. The rest: {list(row.cells[width:])}")


def _recurs(sample: Sequence[Row], column: int) -> bool:
    first, *rest = _column(sample, column)
    return bool(first) and first in rest


def _column(sample: Sequence[Row], column: int) -> list[str]:
    return [as_string(row.cells[column]).strip() for row in sample if column < len(row.cells)]


def _strings(row: Row) -> list[str]:
    return [as_string(cell).strip() for cell in row.cells]


def _filled(row: Row) -> list[str]:
    return [cell for cell in _strings(row) if cell]
