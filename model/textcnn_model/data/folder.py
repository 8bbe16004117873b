"""A folder with a subfolder for each class and a file for each text, or with a file of lines for each class."""

import logging
from collections.abc import Iterator
from pathlib import Path

from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.lines import (
    check_unpacked_size,
    is_clutter,
    is_readme,
    naming_the_file,
    plain_name,
    read_lines,
    read_whole,
)
from textcnn_model.data.plain import has_labels
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.splits import refuse_split_classes
from textcnn_model.data.table import Row, RowTable, Table
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)


def read_folder(path: Path, options: ReadOptions) -> Table:
    entries = _entries(path)
    subfolders = [entry for entry in entries if entry.is_dir()]
    classes = subfolders or [entry for entry in entries if not is_readme(entry)]
    refuse_split_classes(classes)
    if others := sorted(set(entries).difference(classes)):
        logger.warning("%s: not read, for being no class: %s", path, listing(each.name for each in others))
    for file in [] if subfolders else classes:
        with naming_the_file(file.name):
            if plain_name(file).suffix.lower() != ".txt":
                raise DataError("this is neither a class's folder nor a class's .txt file; name one data file")
            check_unpacked_size(file)
            if has_labels(file, options):
                raise DataError(
                    f"its lines have labels of their own, so it is not a class; name one file, as in {file}"
                )
    if not subfolders:
        logger.info("%s: each line is read as a text, and its file's name as the label", path)
    read_class = _file_rows if subfolders else _line_rows
    return RowTable(
        path, [TEXT.name, LABEL.name], lambda: (row for each in classes for row in read_class(each, options))
    )


def _file_rows(folder: Path, options: ReadOptions) -> Iterator[Row]:
    for file in _entries(folder):
        place = f"{folder.name}/{file.name}"
        if file.is_dir():
            raise DataError(f"{place} is a folder; name the folder whose subfolders are the classes, such as {folder}")
        with naming_the_file(place):
            text = read_whole(file, options.encoding).strip()
        yield Row(place, [text, folder.name], len(text))


def _line_rows(file: Path, options: ReadOptions) -> Iterator[Row]:
    label = plain_name(file).stem
    with naming_the_file(file.name):
        for number, line in enumerate(map(str.strip, read_lines(file, options.encoding)), start=1):
            if line:
                yield Row(f"{file.name} line {number}", [line, label], len(line))


def _entries(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not is_clutter(Path(each.name)))
