"""Rows of cells, as a CSV file or a sheet has them, to a table: find the header, if there is one."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile
from pathlib import Path

from textcnn_model.data.cells import as_text
from textcnn_model.data.columns import LABEL, SUGGESTED, TEXT, label_matches, text_matches
from textcnn_model.data.limits import MAX_COLUMNS, check_width
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Place, Row, RowTable, describe, sample_of
from textcnn_model.errors import DataError, EmptyFileError, listing
from textcnn_model.fields import name_key

logger = logging.getLogger(__name__)

QUOTING_ADVICE = "if the file quotes or escapes in another way, give --quote-char \"'\" or --escape-char '\\'"
MAX_TITLE_ROWS = 10


def table_from_grid(
    path: Path, read_rows: Callable[[], Iterator[Row]], options: ReadOptions, *, delimited: bool
) -> RowTable:
    """In a `delimited` file, unlike a sheet, an extra cell may be the rest of a text."""
    if not (sample := filled_sample(read_rows())):
        raise EmptyFileError("the file is empty")
    start = find_header(sample, options)
    has_header = start is not None
    if start is None:
        start = _skip_titles(sample, options)
        check_width(len(sample[start].cells))
        has_header = _has_header(sample[start:], options)
    for title in sample[:start]:
        logger.warning("Line %s is read as a title, not as data: %s", title.place, listing(_filled(title)))
    first = sample[start]
    columns = list(map(as_text, first.cells)) if has_header else _name_columns(sample[start:], options)
    if not has_header and options.header is None:
        cells = ", ".join(f"{name}: {cell[:40]!r}" for name, cell in zip(columns[:10], _strings(first), strict=False))
        logger.warning("Line %s is read as data (%s); if it is a header, pass --header", first.place, cells)
    place = first.place

    def data_rows() -> Iterator[Row]:
        rows = dropwhile(lambda row: row.place != place, read_rows())
        return _fitted(rows, len(columns), delimited, header=_strings(next(rows)) if has_header else [])

    return RowTable(path, columns, data_rows)


def filled_sample(rows: Iterator[Row]) -> list[Row]:
    return sample_of((row for row in rows if not is_blank(row.cells)), lambda row: row.size)


def is_blank(cells: Sequence[object]) -> bool:
    return not any(as_text(cell).strip() for cell in filter(lambda cell: cell not in ("", None), cells))


def find_header(sample: Sequence[Row], options: ReadOptions) -> int | None:
    """The index of the first row that names both columns or, failing that, of a first row that names one."""
    if sample and SUGGESTED in sample[0].cells:  # Our own sheet, even if it is read beside a file with no header.
        return 0
    if options.header is False or not sample:
        return None
    candidates = [_strings(row) for row in sample[: MAX_TITLE_ROWS + 1]]
    named = [(text_matches(each, options), label_matches(each, options)) for each in candidates]
    # One name alone could be data, as in a file with no header whose first text or label is "question".
    first = _skip_titles(sample, options)
    by_name = not all(map(str.isdecimal, (*options.text_columns, *options.label_columns)))
    names_one = any(named[first]) and (by_name or not _first_row_recurs(sample[first:]))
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
        if len(_filled(row)) > 1 or text_matches(_strings(row), options):
            return index
    return 0


def _has_header(sample: Sequence[Row], options: ReadOptions) -> bool:
    """Whether a first row with no familiar name in it is a header. It is not if one of its values repeats below."""
    if options.header is not None:
        return options.header
    cells = _strings(sample[0])
    numbered = cells[not cells[0] :]  # pandas numbers columns that have no names, and leaves its index's blank.
    if len(numbered) > 1 and numbered == [str(number) for number in range(len(numbered))]:
        return True
    if _first_row_recurs(sample):
        return False
    if not any(column.isdecimal() for column in options.text_columns):
        return True  # No column will be found, and that error lists these cells.
    raise DataError(
        f"cannot tell whether line {sample[0].place} ({listing(cells)}) is a header; pass --header or --no-header"
    )


def _name_columns(sample: Sequence[Row], options: ReadOptions) -> list[str]:
    """Names for a file without any: positions or, with two columns of which only one repeats, roles."""
    columns = [str(position + 1) for position in range(len(sample[0].cells))]
    if len(columns) == 2 and not (options.text_columns and options.label_columns):
        first, second = (len({cell for row in sample for cell in _strings(row)[at : at + 1]}) for at in range(2))
        if 1.5 * min(first, second) <= max(first, second):
            return [TEXT.name, LABEL.name] if first > second else [LABEL.name, TEXT.name]
    return columns


def _fitted(rows: Iterator[Row], width: int, delimited: bool, header: list[str]) -> Iterator[Row]:
    """Give each row one cell for each column. A line of empty cells is a row, and a blank line is not."""
    named = max((at for at, name in enumerate(header, start=1) if name), default=width)
    keys = list(map(name_key, header))
    # With one column, a text that equals its name is more likely than files joined end to end.
    names = {case(name) for name in header for case in (str, str.lower, str.upper, str.title)} if width > 1 else ()
    strays: list[Place] = []
    merged: list[Place] = []
    for row in rows:
        cells, problem = row.cells, None
        if row.merged:
            merged.append(row.place)
        if len(cells) == named == width > 1 and cells[0] not in names:
            yield row
            continue
        if len(cells) < 2 and cells != [""] and is_blank(cells):
            continue
        if cells[0] in names and sorted(own := list(map(name_key, _strings(row)))) == sorted(keys):
            if own != keys:
                raise DataError(f"line {row.place} repeats the header in another order; give each part its own file")
            logger.warning("Line %s repeats the header, and is not read as data", row.place)
            continue
        if delimited and not is_blank(cells[width:]):
            problem = (
                f"line {row.place} has {len(cells)} cells, and the lines before it have {width}; put double quotes "
                f"around a text that holds the separator or, {QUOTING_ADVICE}.\nThe rest: {list(cells[width:])}"
            )
        elif not is_blank(cells[named:]):
            strays.append(row.place)
        missing = max(width - len(cells), 0)
        yield Row(row.place, [*cells[:width], *[None] * missing], row.size + missing, problem)
    if merged:
        advice = "look for a stray quote mark there, or give --quote-char '' if no cell is quoted"
        logger.warning("The text on %s seems to hold other rows; %s", describe(merged), advice)
    if strays:
        logger.warning("There are cells past the last named column on %s; check that no text is cut", describe(strays))


def _first_row_recurs(sample: Sequence[Row]) -> bool:
    """Whether a cell of the first row comes again in its column."""
    first = _strings(sample[0])
    return any(cell and cell == other for row in sample[1:] for cell, other in zip(first, _strings(row), strict=False))


def _strings(row: Row) -> list[str]:
    return [as_text(cell).strip() for cell in row.cells[:MAX_COLUMNS]]


def _filled(row: Row) -> list[str]:
    return [cell for cell in _strings(row) if cell]
