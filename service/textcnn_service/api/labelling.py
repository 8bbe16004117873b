"""`textcnn.suggest` and `textcnn.audit`"""

import os
from collections.abc import Mapping
from typing import Any

from textcnn_model.bundle.config import Device
from textcnn_model.data.columns import LABEL
from textcnn_model.data.given import source_of
from textcnn_model.data.labelled import read_labelled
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

_SUGGESTED = "suggested_label"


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
    if count < 1:
        raise InvalidInputError(f"count must be at least 1, not {count}")
    source, read_options, sheet = _prepared(texts, labels, options, out, overwrite)
    data = read_with_names(source, read_options, label_names, labels_needed=False)

    from textcnn_model.labelling.suggest import suggest_rows
    from textcnn_model.training.device import torch_device

    suggestions = suggest_rows(data, count, os.fspath(teacher), torch_device(device), seed)
    if sheet:
        named = [name for name in read_options.label_columns if not name.isdecimal()]
        empty = dict.fromkeys(data.label_columns or named or [LABEL.name])
        added = {each.row: empty | {_SUGGESTED: _cell(each.suggested, read_options)} for each in suggestions}
        _write(sheet, source.whole_rows(added, read_options), added)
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
        rows = source.whole_rows([each.row for each in found.suspects], read_options)
        taken = {name for row in rows.values() for name in row}
        line, given, suspicion = (
            f"audit_{name}" if name in taken else name for name in ("line", "given_label", "suspicion")
        )
        added = {
            each.row: {
                line: each.line,
                given: _cell(each.given, read_options),
                _SUGGESTED: _cell(each.suggested, read_options),
                suspicion: each.suspicion,
            }
            for each in found.suspects
        }
        _write(sheet, rows, added)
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


def _write(sheet: Sheet, rows: Mapping[int, Mapping[str, object]], added: Mapping[int, Mapping[str, object]]) -> None:
    """In the order of `added`, whose columns follow the file's own."""
    columns = {name: None for row in (*rows.values(), *added.values()) for name in row}
    sheet.write(list(columns), [{**rows[row], **more} for row, more in added.items()])
