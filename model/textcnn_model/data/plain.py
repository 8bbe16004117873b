"""Files with no telling extension: fastText's format, a tab-separated table, or just one text a line."""

import re
from pathlib import Path

from textcnn_model.data.columns import LABEL, TEXT
from textcnn_model.data.delimited import read_delimited
from textcnn_model.data.grid import find_header
from textcnn_model.data.lines import read_lines
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Row, Table, peek

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
MIN_FULL_SHARE = 0.7


def read_plain(path: Path, options: ReadOptions) -> Table:
    sample, lines = peek(read_lines(path, options.encoding))
    filled = [line for line in sample if line.strip()]
    numbered = enumerate((line.rstrip("\r\n") for line in lines), start=1)
    if any(_FASTTEXT_LABEL.search(line) for line in filled):
        rows = (
            Row(number, [_FASTTEXT_LABEL.sub("", line).strip(), _FASTTEXT_LABEL.findall(line) or None])
            for number, line in numbered
            if line.strip()
        )
        return Table([TEXT.name, LABEL.name], rows)
    rows_of_cells = [re.split("[,;|]", line.replace('"', "")) for line in filled]
    header = find_header([Row(0, cells) for cells in rows_of_cells], options)
    has_tabs = 2 * sum("\t" in line for line in filled) > len(filled)
    if header is not None:  # A text may begin "Email, phone and ...", but then few others have that many cells.
        full = [len(cells) >= len(rows_of_cells[header]) for cells in rows_of_cells[header:]]
        header = header if sum(full) >= MIN_FULL_SHARE * len(full) else None
    if not filled or header is not None or has_tabs or options.label_column:
        return read_delimited(path, options)
    return Table([TEXT.name], (Row(number, [line]) for number, line in numbered))
