"""The tables that a command reads as one: several files, the parts of a folder, or data in memory."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from textcnn_model.data.formats import find_parts, open_table
from textcnn_model.data.lines import naming_the_file
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.splits import refuse_split_parts
from textcnn_model.data.table import Table
from textcnn_model.errors import DataError
from textcnn_model.paths import location

logger = logging.getLogger(__name__)


class Piece(NamedTuple):
    title: str  # Names it in an error.
    prefix: str  # Goes before a row's line, if there are several pieces.
    open: Callable[[ReadOptions], Table]


class DataSource(NamedTuple):
    titles: list[str]  # What the user named.
    pieces: list[Piece]

    @property
    def title(self) -> str:
        return ", ".join(self.titles)

    def whole_rows(self, rows: Collection[int], options: ReadOptions) -> Iterator[tuple[int, int, dict[str, object]]]:
        """Each of these rows, which are counted from 0 through all the pieces: its piece, its number and its cells."""
        wanted, start = set(rows), 0
        for number, piece in enumerate(self.pieces):
            with naming_the_file(piece.title):
                for chunk in piece.open(options).chunks():
                    here = sorted(wanted.intersection(range(start, start + len(chunk))))
                    columns = {key: chunk.values(key) for key in (chunk.keys() if here else ())}
                    yield from (
                        (number, row, {key: each[row - start] for key, each in columns.items()}) for row in here
                    )
                    start += len(chunk)


def files_source(files: Sequence[str | os.PathLike[str]], splits_allowed: bool = False) -> DataSource:
    paths = list(map(location, files))
    if len({path.resolve() for path in paths}) < len(paths):
        raise DataError("a file is named twice; name each one once")
    pieces = []
    for path in paths:
        with naming_the_file(path):
            parts = find_parts(path)
            if not splits_allowed:
                refuse_split_parts(path, [part.name for part in parts])
        if len(parts) > 1:
            logger.info("%s: its %d files are read as one table", path, len(parts))
        for part in parts:
            prefix = part.path if len(paths) > 1 else part.name if len(parts) > 1 else ""
            pieces.append(Piece(str(part.path), str(prefix), partial(open_table, part)))
    return DataSource(list(map(str, paths)), pieces)
