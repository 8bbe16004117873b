"""Limits that keep a small file from taking a great deal of memory or time."""

from pathlib import Path

from textcnn_model.errors import DataError

MAX_ROW_SIZE = 16_000_000  # In characters.
MAX_DOCUMENT_SIZE = 500_000_000  # For a JSON document, which is read whole.
MAX_COLUMNS = 100_000
MAX_JSON_DEPTH = 500  # Python's recursion limit is 1,000.
MAX_EXPANSION = 250  # Text compresses about 4 times, and a table of very repetitive rows about 50 times.
SMALL_FILE = 4_000_000  # Up to this many bytes, a compressed file is measured before any of it is used.


class UnpackedLimit:
    """How much a file may hold once it is unpacked: a multiple of its size, and at least `megabytes`."""

    def __init__(self, path: Path, megabytes: int = 64) -> None:
        files = (each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
        self.size = max(megabytes * 10**6, MAX_EXPANSION * sum(file.stat().st_size for file in files))

    def check(self, size: float, advice: str = "if that is right, save it as an uncompressed .csv or .jsonl") -> None:
        if size > self.size:
            raise DataError(
                f"its rows come to over {self.size / 10**6:,.0f} MB, more than {MAX_EXPANSION} times its size; {advice}"
            )


def too_long(place: str, limit: int = MAX_ROW_SIZE) -> DataError:
    return DataError(f"{place} is over the limit of {limit:,} characters; split it or leave it out")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"it has over the limit of {MAX_COLUMNS:,} columns; keep only those that are needed")
