"""`textcnn.suggest` and `textcnn.audit`"""

import os
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

from textcnn_model.bundle.config import Device
from textcnn_model.data.columns import LABEL, SUGGESTED, TEXT, text_matches
from textcnn_model.data.given import source_of
from textcnn_model.data.labelled import Labelled, read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.sheet import Sheet
from textcnn_model.data.source import DataSource
from textcnn_model.declared import checked_options
from textcnn_model.errors import InvalidInputError
from textcnn_model.labelling.findings import Audit, Suggestion
from textcnn_model.paths import local_path
from textcnn_model.training.recipe import Recipe
from textcnn_service.api.common import read_with_names, taking
from textcnn_service.extras import require_train_extra

Row = dict[str, object]


@taking(ReadOptions)
def suggest(
    texts: Any,
    labels: Any = None,
    *,
    count: int = 200,
    label_names: Any = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    teacher: str = Recipe.teacher,
    seed: int = Recipe.seed,
    device: Device = "auto",
    **options: Any,
) -> list[Suggestion]:
    """The `count` unlabelled rows that are most worth labelling. `out` is a file to write them to, for filling in.

    `label_names` lists the labels, or maps each to a description, so that the very first rows have guesses too.
    """
    require_train_extra("suggest")
    if not isinstance(count, Integral) or count < 1:
        raise InvalidInputError(f"count must be a whole number from 1, not {count!r}")
    source, read_options, sheet = _prepared(texts, labels, options, out, overwrite)
    data = read_with_names(source, read_options, label_names, labels_needed=False)
    empty: Row = dict.fromkeys(_label_columns(data, read_options))

    from textcnn_model.labelling.suggest import suggest_rows
    from textcnn_model.training.device import torch_device

    suggestions = suggest_rows(data, count, os.fspath(teacher), torch_device(device), seed)
    if sheet:
        added = {each.row: empty | {SUGGESTED: _cell(each.suggested, read_options)} for each in suggestions}
        _write(sheet, data, _rows(source, data, added, read_options), added)
    return suggestions


@taking(ReadOptions)
def audit(
    texts: Any,
    labels: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    teacher: str = Recipe.teacher,
    device: Device = "auto",
    **options: Any,
) -> Audit:
    """Rank the labelled rows by how likely their label is to be wrong. `out` is a file to write them to."""
    require_train_extra("audit")
    source, read_options, sheet = _prepared(texts, labels, options, out, overwrite)
    data = read_labelled(source, read_options)

    from textcnn_model.labelling.audit import audit_labels
    from textcnn_model.training.device import torch_device

    found = audit_labels(data, os.fspath(teacher), torch_device(device))
    if sheet:
        rows = _rows(source, data, [each.row for each in found.suspects], read_options)
        taken = {name for row in rows.values() for name in row}
        line, given, suspicion = (
            f"audit_{name}" if name in taken else name for name in ("line", "given_label", "suspicion")
        )
        added = {
            each.row: {
                line: each.line,
                given: _cell(each.given, read_options),
                SUGGESTED: _cell(each.suggested, read_options),
                suspicion: each.suspicion,
            }
            for each in found.suspects
        }
        _write(sheet, data, rows, added)
    return found


def _prepared(
    texts: Any, labels: Any, options: dict[str, Any], out: str | os.PathLike[str] | None, overwrite: bool
) -> tuple[DataSource, ReadOptions, Sheet | None]:
    [reading] = checked_options(options, ReadOptions)
    source, read_options = source_of(texts, labels, ReadOptions(**reading))
    return source, read_options, None if out is None else Sheet(local_path(out), source.titles, overwrite, read_options)


def _cell(labels: str | list[str] | None, options: ReadOptions) -> object:
    """Written as the file's own labels are, so that it can be copied into a label cell."""
    return options.label_separator.join(labels) if isinstance(labels, list) and options.label_separator else labels


def _label_columns(data: Labelled, options: ReadOptions) -> list[str]:
    """Those that the files have, or else those that the options name. `prefix*` stands for one for each label."""
    if existing := next((layout.labels for layout in data.layouts if layout.labels), None):
        return existing
    named = [name for name in options.label_columns if not name.isdecimal()] or [LABEL.name]
    if named[0].endswith("*") and not data.names:
        raise InvalidInputError(f"no column starts with {named[0][:-1]!r}; give --labels, so that they can be made")
    return [named[0][:-1] + each.labels[0] for each in data.names] if named[0].endswith("*") else named


def _rows(source: DataSource, data: Labelled, wanted: Collection[int], options: ReadOptions) -> dict[int, Row]:
    """Files may name their text and label columns differently, and one sheet has room for only one name."""
    first, labels = data.layouts[0], _label_columns(data, options)
    is_lone = len(first.keys) == 1 and not text_matches(first.keys, options)
    texts = [TEXT.name] if is_lone else first.texts
    names = [dict(zip(each.texts + each.labels, texts + labels, strict=False)) for each in data.layouts]
    return {
        row: {names[piece].get(key, key): cell for key, cell in cells.items()}
        for piece, row, cells in source.whole_rows(wanted, options)
    }


def _write(sheet: Sheet, data: Labelled, rows: Mapping[int, Row], added: Mapping[int, Row]) -> None:
    """In the order of `added`, whose columns follow the files' own."""
    blank: Row = {name: None for row in rows.values() for name in row}
    sheet.write([blank | rows[row] | more for row, more in added.items()], data.layouts[0].delimiter)
