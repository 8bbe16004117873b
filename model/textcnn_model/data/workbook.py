"""Excel workbooks."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from textcnn_model.data.cells import NoValue
from textcnn_model.data.grid import filled_sample, find_header, is_blank, table_from_grid
from textcnn_model.data.limits import UnpackedLimit
from textcnn_model.data.lines import open_seekable
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table
from textcnn_model.errors import DataError, EmptyFileError, listing, one_line

logger = logging.getLogger(__name__)

_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


def read_workbook(path: Path, options: ReadOptions) -> Table:
    with _sheets(path) as sheets:
        title, sample = _choose(sheets, options)
    samples = [sample]

    def rows() -> Iterator[Row]:
        if samples:  # The first call is for the header, and opening a workbook is slow.
            yield from samples.pop()
            return
        with _sheets(path) as sheets:
            yield from _rows(next(sheet for sheet in sheets if sheet.title == title))

    table = table_from_grid(path, rows, options, delimited=False)
    table.only_strings, table.absent_text = False, ""
    return table


class _Reader(ExcelReader):  # type: ignore[misc]
    def read_strings(self) -> None:
        """openpyxl's own half decodes them, after which an escaped `_x000D_` looks like a carriage return."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


class _Parser(WorkSheetParser):  # type: ignore[misc]
    def parse_cell(self, element: Any) -> Any:
        """openpyxl's own gives a formula or its value, and so cannot tell a missing value from an empty cell."""
        cell = super().parse_cell(element)
        if cell["data_type"] == "e":
            cell["value"] = NoValue(cell["value"] or "#N/A")
        elif cell["value"] is None and cell["data_type"] == "n" and (formula := element.find(FORMULA_TAG)) is not None:
            cell["value"] = NoValue(f"={formula.text or ''}")
        return cell


@contextmanager
def _sheets(path: Path) -> Iterator[list[Any]]:
    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and the like, which we do not read.
    try:
        with open_seekable(path) as stream:
            reader = _Reader(stream, read_only=True, data_only=True, keep_links=False)
            UnpackedLimit(path).check(sum(each.file_size for each in reader.archive.infolist()))
            reader.read()
            yield reader.wb.worksheets
    except (BadZipFile, LookupError, ParseError, ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"this is not an .xlsx workbook, or it has a password ({one_line(error)})") from error


def _choose(sheets: list[Any], options: ReadOptions) -> tuple[str, list[Row]]:
    """The sheet that was named, or the only one with data, or the only one with a header that we know."""
    named = [each for each in sheets if options.sheet is None or each.title.casefold() == options.sheet.casefold()]
    samples = {sheet: filled_sample(_rows(sheet)) for sheet in named}
    if named and not any(samples.values()):
        raise EmptyFileError("the file is empty")
    filled = [sheet for sheet in named if samples[sheet]]
    visible = [sheet for sheet in filled if sheet.sheet_state == "visible" or options.sheet]
    candidates = [sheet for sheet in visible if find_header(samples[sheet], options) is not None] or visible
    if len(candidates) != 1:
        raise DataError(f"choose one of the sheets {listing(sheet.title for sheet in sheets)} with --sheet")
    if len(filled) > 1:
        logger.warning("Only the sheet %r is read; --sheet chooses another", candidates[0].title)
    return candidates[0].title, samples[candidates[0]]


def _rows(sheet: Any) -> Iterator[Row]:
    book = sheet.parent
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        for number, cells in parser.parse():
            values = {cell["column"]: _shown(sheet, cell) for cell in cells}
            if not is_blank(list(values.values())):
                size = max(values) + sum(len(each) for each in values.values() if isinstance(each, str))
                yield Row(number, list(map(values.get, range(1, max(values) + 1))), size)


def _shown(sheet: Any, cell: dict[str, Any]) -> object:
    value = cell["value"]
    if isinstance(value, str) and "_x" in value:
        return _ESCAPES.sub(lambda run: bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "replace"), value)
    if type(value) is int and cell["style_id"]:  # A code such as 007 is often the number 7, shown with its zeros.
        number_format = ReadOnlyCell(sheet, **cell).number_format
        if set(number_format) == {"0"} and len(number_format) > 1:
            return str(value).zfill(len(number_format))
    return value
