"""The one shape that every file format is read into: named columns, and chunks of rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from textcnn_model.data.limits import MAX_ROW_SIZE, UnpackedLimit, check_width, too_long
from textcnn_model.errors import listing

_CHUNK_SIZE = 2**21  # In characters.
MIN_CHUNK_ROWS = 128  # Each column costs something for each chunk, so wide rows need larger chunks.
_SAMPLE_ROWS = 1000
_Item = TypeVar("_Item")

Place = int | str  # The line that a row starts on or, where there are no lines, such as "record 7".


class Row(msgspec.Struct, frozen=True, gc=False):
    place: Place
    cells: Sequence[Any]
    size: int = 0  # In characters.
    problem: str | None = None
    merged: bool = False  # Whether it may be several rows, joined by stray quote marks.


class Chunk:
    """Some rows, by column. A broken row keeps its place, and `problems` has its index and what is wrong."""

    def __init__(self, places: Sequence[Place], columns: dict[str, Any], problems: dict[int, str]) -> None:
        self.places, self._columns, self._problems = places, columns, problems

    def __len__(self) -> int:
        return len(self.places)

    @property
    def problems(self) -> dict[int, str]:
        return self._problems

    def keys(self) -> Collection[str]:
        return self._columns.keys()

    def place(self, index: int) -> Place:
        return self.places[index]

    def column(self, key: str) -> Any:
        """As the file has it: Python values, or an Arrow array."""
        return self._columns[key]

    def values(self, key: str) -> Sequence[object]:
        values: Sequence[object] = self.column(key)
        return values


class Table:
    """It has read only its file's start. Each call to `chunks` reads the rows, and cuts them at the same places."""

    chunk_rows = 4096  # The most in a chunk.
    schema: Any = None  # Arrow's, if the file states its types.
    row_count: int | None = None  # If the file states it.
    only_strings = False
    absent_text: str | None = None  # What a cell that is not there means. In a workbook, it is an empty text.
    label_separator: str | None = None  # If the format has one.
    delimiter: str | None = None

    def __init__(self, path: Path, columns: list[str]) -> None:
        check_width(len(columns))
        self.path, self.columns, self.keys = path, columns, _without_duplicates(columns)

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Chunk]:
        """Columns other than the `wanted` keys may be left out."""
        raise NotImplementedError

    def find_later_columns(self) -> None:
        """Read the whole file, if its rows may have columns that its start does not."""

    def class_names(self, key: str) -> list[str] | None:
        """What the numbers in a column stand for, if the file says."""
        return None


class RowTable(Table):
    """For formats that come a row at a time. Each row has one cell for each column."""

    only_strings = True

    def __init__(self, path: Path, columns: list[str], read_rows: Callable[[], Iterator[Row]]) -> None:
        super().__init__(path, columns)
        self._read_rows = read_rows

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Chunk]:
        for rows in in_runs(self._read_rows(), self.path, self.chunk_rows):
            columns = dict(zip(self.keys, zip(*[row.cells for row in rows], strict=True), strict=True))
            problems = {index: row.problem for index, row in enumerate(rows) if row.problem}
            yield Chunk([row.place for row in rows], columns, problems)


def in_runs(rows: Iterable[Row], path: Path, most: int = Table.chunk_rows) -> Iterator[list[Row]]:
    """A chunk's worth of rows at a time, within the limits on size."""
    limit, total = UnpackedLimit(path), 0
    run: list[Row] = []
    size = 0
    for row in rows:
        run.append(row)
        size += row.size
        if len(run) == most or (size > _CHUNK_SIZE and (len(run) >= MIN_CHUNK_ROWS or size > MAX_ROW_SIZE)):
            if row.size > MAX_ROW_SIZE:
                raise too_long(describe([row.place]))
            limit.check(total := total + size)
            yield run
            run, size = [], 0
    if run:
        yield run


def sample_of(items: Iterable[_Item], size_of: Callable[[_Item], int]) -> list[_Item]:
    """The start of a stream: enough to tell a file's layout."""
    sample, size = [], 0
    for item in islice(items, _SAMPLE_ROWS):
        sample.append(item)
        if (size := size + size_of(item)) > MAX_ROW_SIZE:
            break
    return sample


def describe(places: Sequence[Place]) -> str:
    if isinstance(places[0], str):
        return ", ".join(map(str, places[:10])) + (f" and {len(places) - 10:,} more" if places[10:] else "")
    return f"line{'s' if len(places) > 1 else ''} {listing(places)}"


def _without_duplicates(names: list[str]) -> list[str]:
    """A second column named `a` becomes `a_2`."""
    keys, taken, seen = [], set(names), Counter[str]()
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return keys
