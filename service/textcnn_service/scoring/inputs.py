"""A file that a job reads: its columns and their types, and the texts in its rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import pyarrow as pa

from textcnn_model.data.cells import CellError, is_missing, text_of
from textcnn_model.data.columns import find_text_columns
from textcnn_model.data.formats import Part, open_table
from textcnn_model.data.limits import UnpackedLimit, check_width
from textcnn_model.data.lines import naming_the_file
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import JsonTable
from textcnn_model.data.table import Chunk, RowTable, Table
from textcnn_model.errors import EmptyFileError
from textcnn_service.scoring.values import TypeFinder


class Input:
    def __init__(self, part: Part, options: ReadOptions) -> None:
        self.path: Path = part.path
        with naming_the_file(self.path):
            try:
                self.table: Table = open_table(part, options)
                self._text_keys = [self.table.keys[index] for index in find_text_columns(self.table.columns, options)]
            except EmptyFileError:  # A scheduled job may have nothing to score, which is not a failure.
                self.table = RowTable(self.path, [], lambda: iter(()))

    def chunks(self) -> Iterator[Chunk]:
        with naming_the_file(self.path):
            yield from self.table.chunks()

    def schema(self, typed: bool) -> pa.Schema:
        """All the columns, even if that means reading the whole file. Only if `typed` must their types be right."""
        table = self.table
        if table.schema is not None:
            return table.schema
        finders = {key: TypeFinder() for key in table.keys}
        typed &= not table.only_strings
        with naming_the_file(self.path):
            limit, rows = UnpackedLimit(self.path), 0
            for chunk in table.chunks() if typed or isinstance(table, JsonTable) else ():
                keys, rows = chunk.keys(), rows + len(chunk)
                finders |= {key: TypeFinder() for key in keys if key not in finders}
                check_width(len(finders))
                limit.check(rows * len(finders), "rows with keys of their own make a vast table, so write .jsonl")
                for key in keys if typed else ():
                    finders[key].see(chunk.values(key))
        return pa.schema((key, finder.kind if typed else pa.string()) for key, finder in finders.items())

    def texts(self, chunk: Chunk) -> tuple[list[str], dict[int, str]]:
        """The texts of the rows that can be scored, and why each other row cannot."""
        columns, problems = list(map(chunk.values, self._text_keys)), dict(chunk.problems)
        if not problems and len(columns) == 1 and set(map(type, columns[0])) == {str}:
            return list(cast("Sequence[str]", columns[0])), problems
        texts = []
        for index, cells in enumerate(zip(*columns, strict=True)):
            if index in problems:
                continue
            try:
                if all(is_missing(self.table.absent_text if cell is None else cell) for cell in cells):
                    raise CellError("has no text")
                texts.append(text_of(cells))
            except CellError as error:
                problems[index] = f"the row {error}"
        return texts, problems
