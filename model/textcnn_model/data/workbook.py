"""Excel workbooks."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from textcnn_model.data.grid import find_header, is_blank, table_from_grid
from textcnn_model.data.lines import open_bytes
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table, peek
from textcnn_model.errors import DataError, EmptyFileError, listing, one_line

logger = logging.getLogger(__name__)


def read_workbook(path: Path, options: ReadOptions) -> Table:
    return table_from_grid(_rows_of_chosen_sheet(path, options), options, delimited=False)


def _rows_of_chosen_sheet(path: Path, options: ReadOptions) -> Iterator[Row]:
    import openpyxl  # Slow to import, and most files are not workbooks.

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and the like, which we do not read.
    try:
        with open_bytes(path) as stream:
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            yield from _rows(_choose(sheets, options))
    except (BadZipFile, KeyError, ParseError) as error:
        raise DataError(f"this is not an .xlsx workbook, or it has a password ({one_line(error)})") from error


def _choose(sheets: list[Any], options: ReadOptions) -> Any:
    """The sheet that was named, or the only one with data, or the only one with a header that we know."""
    if options.sheet is not None:
        candidates = [sheet for sheet in sheets if sheet.title.casefold() == options.sheet.casefold()]
    else:
        samples = {sheet: sample for sheet in sheets if (sample := peek(_rows(sheet))[0])}
        if not samples:
            raise EmptyFileError("the file is empty")
        visible = [sheet for sheet in samples if sheet.sheet_state == "visible"]
        candidates = [sheet for sheet in visible if find_header(samples[sheet], options) is not None] or visible
        if len(candidates) == 1 < len(samples):
            logger.warning("Only the sheet %r is read; --sheet chooses another", candidates[0].title)
    if len(candidates) != 1:
        raise DataError(f"choose one of the sheets {listing(sheet.title for sheet in sheets)} with --sheet")
    return candidates[0]


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record too small a size, and the rows past it would be lost.
    rows = (Row(number, list(map(_shown, cells))) for number, cells in enumerate(sheet.iter_rows(), start=1))
    return (row for row in rows if not is_blank(row))


def _shown(cell: Any) -> object:
    """A code such as 007 is often stored as the number 7, with a format that shows the zeros."""
    if type(cell.value) is int and set(cell.number_format) == {"0"} and len(cell.number_format) > 1:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
