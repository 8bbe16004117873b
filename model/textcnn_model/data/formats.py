"""Find the files that a path stands for, and pick the reader for each."""

import logging
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from textcnn_model.data.delimited import read_delimited
from textcnn_model.data.folder import read_folder
from textcnn_model.data.lines import check_unpacked_size, is_clutter, is_readme, plain_name
from textcnn_model.data.plain import read_plain
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.records import LAYOUTS, JsonTable
from textcnn_model.data.table import Table
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)

_DELIMITED, _JSON, _WORKBOOK = {".csv", ".tsv"}, {".json", ".jsonl", ".ndjson"}, {".xlsx", ".xlsm"}
_PARQUET, _ARROW = {".parquet", ".pq"}, {".arrow", ".arrows", ".feather", ".ftr", ".ipc"}
_ARCHIVES = {".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst", ".gz", ".zip"}
_NOT_READ = ".xls .xlsb .ods .numbers .pdf .docx .yml .yaml .xml .spacy .pkl .pickle .db".split()  # noqa: SIM905
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """A data file, or a folder of classes."""

    path: Path
    name: Path  # Within the folder that was given, if it is one of several parts.

    @property
    def partitions(self) -> dict[str, str | None]:
        """Hive's convention: folders named `column=value`."""
        pairs = (folder.partition("=") for folder in self.name.parent.parts)
        return {
            unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, sign, value in pairs if sign
        }


def find_parts(path: Path) -> list[Part]:
    """A folder of tables stands for all of them."""
    files = {Path(file.relative_to(path)): file for file in files_in(path)} if path.is_dir() else {}
    names = [name for name in files if not (is_clutter(name) or is_readme(name) or "/_" in f"/{name}")]
    suffixes = {name: Path(name.name.lower().removesuffix(".gz")).suffix for name in names}
    if columnar := [name for name in names if suffixes[name] in _PARQUET | _ARROW]:
        known = {
            *columnar,
            *(name for name in names if name.name.startswith(("dataset_", "state."))),
        }  # Hugging Face's.
        if others := [str(name) for name in names if name not in known]:
            logger.warning("Only the Parquet and Arrow files in %s are read, and not %s", path, listing(others, 3))
        return [Part(files[name], name) for name in columnar]
    if any(column.isidentifier() for name in names for column in Part(path, name).partitions):
        raise DataError(f"it is partitioned, but not Parquet; name its files, as in {path}/*/*")
    tables = [name for name in names if suffixes[name] in _DELIMITED | _JSON | _WORKBOOK]
    if names and tables == names:
        return [Part(files[name], name) for name in names]
    if 2 * len(tables) > len(names):
        raise DataError(f"it has tables and other files; name one data file, such as {path / tables[-1]}")
    return [Part(path, Path(path.name))]


def files_in(path: Path) -> list[Path]:
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def open_table(part: Part, options: ReadOptions) -> Table:
    path = part.path
    if path.is_dir():
        return read_folder(path, options)
    if path.exists() and not path.is_file():  # Readers look at a file's start before they read it.
        raise DataError("a pipe cannot be read twice; save its content to a file")
    # pandas' own example is named `df.parquet.gzip`, though the compression is inside the file.
    suffix = Path(plain_name(path).name.lower().replace(".parquet.gzip", ".parquet")).suffix
    if suffix in _ARCHIVES:
        raise DataError(f"this is a {suffix} archive; unpack it, and name the data file or folder that was inside")
    if suffix in _NOT_READ:
        raise DataError(
            f"{suffix} files are not read; save the rows as .xlsx or .csv. These layouts are read: {LAYOUTS}"
        )
    check_unpacked_size(path)
    # pyarrow and openpyxl are slow to import, and most files need neither.
    if suffix in _PARQUET | _ARROW:
        from textcnn_model.data.columnar import ArrowTable, ParquetTable

        return (ParquetTable if suffix in _PARQUET else ArrowTable)(path, part.partitions)
    if suffix in _WORKBOOK:
        from textcnn_model.data.workbook import read_workbook

        return read_workbook(path, options)
    if suffix in _JSON:
        return JsonTable(path, options)
    return (read_delimited if suffix in _DELIMITED else read_plain)(path, options)
