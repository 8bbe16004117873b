"""A file's bytes or lines, gzipped or not."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path

from textcnn_model.errors import DataError


def plain_name(path: Path) -> Path:
    """The file's name without any `.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_lines(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    """Each line keeps its own ending, which inside a quoted cell is part of the text."""
    number = 0
    try:
        with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, errors, newline="") as file:
            for number, line in enumerate(file, start=1):  # noqa: B007
                yield line.removeprefix("\ufeff")  # Files joined end to end have a byte-order mark each.
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # Files are decoded in chunks, ahead of the last line read.
            number += error.object[: error.start].count(b"\n")
        raise DataError(
            f"line {number + 1} is not {encoding.upper()} text; name the file's encoding, "
            "such as --encoding cp1252 (Excel's CSV) or --encoding utf-16 (its Unicode text)"
        ) from error
    except LookupError as error:
        raise DataError(f"--encoding {encoding} is not an encoding; try utf-8, utf-16 or cp1252") from error
