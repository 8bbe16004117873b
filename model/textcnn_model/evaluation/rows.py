"""The rows of a file that models can fairly be measured on."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from textcnn_model.bundle import ROWS_FILE, Bundle
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import on_record
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Place
from textcnn_model.errors import DataError
from textcnn_model.evaluation.outcomes import check_labels

logger = logging.getLogger(__name__)


class FairRows(NamedTuple):
    """The same rows twice, as each model may read other columns of them."""

    for_new: list[Example]
    for_old: list[Example]
    left_out: int


def rows_for(bundle: Bundle, file: Path, options: ReadOptions, threshold: float | None) -> list[Example]:
    config, examples = bundle.config, _read(bundle, file, options)
    # With a threshold, a file of nothing but other topics is a fair test.
    abstains = config.threshold_for(threshold) is not None
    check_labels(examples, config.labels, config.multi_label, all_may_be_unseen=abstains)
    return examples


def trained_on(bundle: Bundle, examples: Sequence[Example]) -> set[Place] | None:
    """None if the bundle has no record of its rows."""
    if ROWS_FILE not in bundle.config.checksums:
        return None
    return {example.place for example in compress(examples, on_record(examples, bundle.read(ROWS_FILE)))}


def fair_rows(new: Bundle, old: Bundle, file: Path, options: ReadOptions) -> FairRows:
    read_alike = (new.config.text_fields, new.config.multi_label) == (old.config.text_fields, old.config.multi_label)
    for_new = _read_own_columns(new, file, options)
    for_old = for_new if read_alike else _read_own_columns(old, file, options)
    shared = {example.place for example in for_new} & {example.place for example in for_old}
    fair = set(shared)
    for bundle, examples in ((new, for_new), (old, for_old)):
        if (trained := trained_on(bundle, examples)) is None:
            logger.warning("%s has no record of its training rows; any that are in %s flatter it", bundle.name, file)
        fair -= trained or set()
    if not fair:
        raise DataError(f"one model or the other was trained on every row of {file}; compare them on other rows")
    for_new, for_old = ([each for each in examples if each.place in fair] for examples in (for_new, for_old))
    for bundle, examples in ((new, for_new), (old, for_old)):
        check_labels(examples, bundle.config.labels, bundle.config.multi_label, model=bundle.name)
    return FairRows(for_new, for_old, left_out=len(shared) - len(fair))


def _read_own_columns(bundle: Bundle, file: Path, options: ReadOptions) -> list[Example]:
    """Read by other columns, its training rows would go unrecognized. So `--text-column` is only a second choice."""
    if options.text_columns and (fields := bundle.config.text_fields):
        with suppress(DataError):
            return _read(bundle, file, replace(options, text_columns=fields))
    try:
        return _read(bundle, file, options)
    except DataError as error:
        raise DataError(f"for {bundle.name}: {error}") from error


def _read(bundle: Bundle, file: Path, options: ReadOptions) -> list[Example]:
    return read_labelled(
        file, replace(options, model_fields=bundle.config.text_fields), bundle.config.multi_label
    ).examples
