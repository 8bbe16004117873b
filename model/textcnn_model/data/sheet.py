"""Write rows for a person to work on, in a file that can be read back with the same options."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from textcnn_model.data.cells import as_text, is_missing, json_encoder
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError

FORMULA = r"^([\t\r]|\s*[=+\-@])"
NUMBER = r"^\s*[+-](([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?%?|inf|Infinity)?\s*$"
_MAX_WORKBOOK_CELL = 32_767

Rows = Sequence[Mapping[str, object]]


class Sheet:
    """Creating one checks the place, so do that before any long work."""

    def __init__(self, path: Path, inputs: Sequence[str], overwrite: bool, options: ReadOptions) -> None:
        self._path, self._overwrite, self._options, self._suffix = path, overwrite, options, path.suffix.lower()
        if self._suffix not in (".csv", ".tsv", ".jsonl", ".xlsx"):
            raise DataError(f"{path} should end in .csv, .tsv, .jsonl or .xlsx")
        if any(path.resolve().is_relative_to(Path(each).resolve()) for each in inputs):
            raise DataError(f"{path} is part of the input, whose labels would be lost; choose another --out")
        if path.exists() and not overwrite:
            raise DataError(f"{path} already exists, and may hold labels; choose another --out, or pass --overwrite")

    def write(self, rows: Rows, delimiter: str | None) -> None:
        """`delimiter` is the input's. A spreadsheet that saves semicolons also expects them."""
        columns = list({name: None for row in rows for name in row})
        delimiter = "\t" if self._suffix == ".tsv" else ";" if delimiter == ";" else ","
        render = {".jsonl": self._json_lines, ".xlsx": self._workbook}.get(
            self._suffix, partial(self._delimited, delimiter)
        )
        try:
            content = render(columns, rows)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("wb" if self._overwrite else "xb") as file:
                file.write(content)
        except (OSError, UnicodeError) as error:
            raise DataError(f"cannot write {self._path}: {getattr(error, 'strerror', error)}") from error

    def _json_lines(self, columns: Sequence[str], rows: Rows) -> bytes:
        lines = json_encoder.encode_lines([{name: row.get(name) for name in columns} for row in rows])
        return lines.decode().encode(self._options.encoding)

    def _delimited(self, delimiter: str, columns: Sequence[str], rows: Rows) -> bytes:
        text, options = io.StringIO(), self._options
        if options.quote_char == "" and not options.escape_char:
            raise DataError(f"with --quote-char '', a text could not be read back from {self._path}; write .xlsx")
        quote, escape = options.quote_char or '"', options.escape_char or None
        writer = csv.writer(text, delimiter=delimiter, quotechar=quote, escapechar=None if escape == quote else escape)
        writer.writerows(map(_escaped, line) for line in _lines(columns, rows))
        return text.getvalue().encode(options.encoding)

    def _workbook(self, columns: Sequence[str], rows: Rows) -> bytes:
        from openpyxl import Workbook  # It is slow to import.
        from openpyxl.cell import Cell
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        book, content = Workbook(write_only=True), io.BytesIO()
        sheet = book.create_sheet(self._options.sheet)

        def cell_of(value: object) -> object:
            if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
                return value
            text = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))
            if len(text) > _MAX_WORKBOOK_CELL:
                raise DataError(
                    f"a workbook's cell holds {_MAX_WORKBOOK_CELL:,} characters, and a text has more; write .csv"
                )
            cell = Cell(sheet, 1, 1, text)
            cell.data_type, cell.number_format = "s", "@"  # Neither a formula, nor a number once it is typed in.
            return cell

        for line in [list(map(cell_of, line)) for line in _lines(columns, rows)]:
            sheet.append(line)
        book.save(content)
        return content.getvalue()


def _lines(columns: Sequence[str], rows: Rows) -> list[Sequence[object]]:
    return [columns, *([None if is_missing(cell) else cell for cell in map(row.get, columns)] for row in rows)]


def _escaped(cell: object) -> str:
    """With a ' in front if a spreadsheet would run it."""
    text = as_text(cell)
    return f"'{text}" if re.match(FORMULA, text) and not re.match(NUMBER, text) else text
