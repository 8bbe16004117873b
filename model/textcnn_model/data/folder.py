"""A folder with a subfolder for each class and a file for each text, or with a file of lines for each class."""

from collections.abc import Iterator
from pathlib import Path

from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.lines import plain_name, read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table
from textcnn_model.errors import DataError

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


def read_folder(path: Path, options: ReadOptions) -> Table:
    by_subfolder = any(entry.is_dir() for entry in _entries(path))
    return Table([TEXT.name, LABEL.name], (_file_rows if by_subfolder else _line_rows)(path, options))


def _file_rows(folder: Path, options: ReadOptions) -> Iterator[Row]:
    for entry in _entries(folder):
        if not entry.is_dir():
            yield Row(entry.name, ["", None])  # Such as a README: reported as having no label.
            continue
        for file in _entries(entry):
            place = f"{entry.name}/{file.name}"
            if file.is_dir():
                raise DataError(f"{place} is a folder; name the folder whose subfolders are the classes")
            yield Row(place, ["".join(_lines(file, place, options)).strip(), entry.name])


def _line_rows(folder: Path, options: ReadOptions) -> Iterator[Row]:
    for file in _entries(folder):
        name = plain_name(file)
        if name.stem.lower() in ("readme", "license", "licence"):
            yield Row(file.name, ["", None])
            continue
        if name.suffix.lower() != ".txt":
            raise DataError(f"{file.name} is neither a class's folder nor a class's .txt file; name one data file")
        for number, line in enumerate(_lines(file, file.name, options), start=1):
            if line.strip():
                yield Row(f"{file.name} line {number}", [line.strip(), name.stem])


def _entries(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.name[0] != "." and each.name.lower() not in _CLUTTER)


def _lines(file: Path, place: str, options: ReadOptions) -> Iterator[str]:
    try:
        yield from read_lines(file, options.encoding)
    except DataError as error:
        raise DataError(f"{place}: {error}") from error
