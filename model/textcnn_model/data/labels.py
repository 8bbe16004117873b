"""From the cells of label columns to each row's labels.

A cell holds a label, a list of labels, or a number for each label. Some forms can be told only from the whole column.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from textcnn_model.data.cells import CellError, as_string, levels
from textcnn_model.data.literals import parse_literal, parse_unquoted_list, starts_like_a_literal
from textcnn_model.data.spelling import spellings
from textcnn_model.data.table import Place, describe
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)

Cell = str | list[str] | dict[str, str] | None  # None means that the row was not labelled.
_Result = TypeVar("_Result")

_BOOLEANS = {"true": 1.0, "false": 0.0}
_FLAGS = _BOOLEANS | {"yes": 1.0, "y": 1.0, "t": 1.0, "x": 1.0, "no": 0.0, "n": 0.0, "f": 0.0, "": 0.0}
_SHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"}
MIN_ZERO_SHARE = 0.05
_ONE_AFTER_ROUNDING = 1.02
_FORMS = 'give a label, a list such as ["a", "b"], or an object such as {"a": 0.9, "b": 0.1}'
_NOT_LABELLED = -1  # In Hugging Face's and Kaggle's test sets.


def for_each_row(convert: Callable[[Any], _Result], cells: Sequence[object], places: Sequence[Place]) -> list[_Result]:
    """Adds the place to the message of a `CellError`."""
    results: list[_Result] = []
    try:
        results.extend(map(convert, cells))
    except CellError as error:
        raise DataError(f"{describe([places[len(results)]])} {error}") from error
    return results


def as_cell(value: object) -> Cell:
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map.
        value = dict(value)
    if isinstance(value, list | dict) and len(list(levels([value]))) > 1:
        raise CellError(f"has lists or objects inside its labels; {_FORMS}")
    if isinstance(value, dict):
        return {as_string(name).strip(): as_string(each).strip() for name, each in value.items()}
    if isinstance(value, list):
        return [as_string(each).strip() for each in value]
    return as_string(value).strip() or None


def with_class_names(cells: list[Cell], names: list[str], model_labels: Collection[str]) -> list[Cell]:
    """Replace the numbers of classes by their names, unless the model at hand was trained on the numbers."""
    by_number = {str(number): name for number, name in enumerate(names)}
    lists = [cell for cell in cells if isinstance(cell, list)]
    if any(map(_has_repeats, lists)) and all(len(cell) == len(names) and _is_vector(cell) for cell in lists):
        return [dict(zip(names, cell, strict=True)) if isinstance(cell, list) else cell for cell in cells]
    known = set(model_labels)
    if len(known.intersection(by_number)) > len(known.intersection(spellings(names, known).values())):
        by_number = {}
    by_number[str(_NOT_LABELLED)] = ""

    def named(cell: Cell) -> Cell:
        if isinstance(cell, list):
            return None if cell == [str(_NOT_LABELLED)] else [by_number.get(each, each) for each in cell]
        return by_number.get(cell.removesuffix(".0"), cell) or None if isinstance(cell, str) else cell

    return list(map(named, cells))


def read_labels(
    cells: list[Cell], places: Sequence[Place], separator: str | None, multi_label: bool, model_labels: Collection[str]
) -> tuple[list[tuple[str, ...] | None], list[dict[str, float] | None]]:
    """Each row's labels, and their probabilities if it gives any between 0 and 1.

    A row that was not labelled has None. An empty tuple, in multi-label data only, means that no label applies.
    """
    cells = _vectors_as_objects(_parsed(cells, places, separator, set(model_labels)), places)
    weights = for_each_row(_weights, cells, places)
    given = [[cell] if isinstance(cell, str) else cell or () for cell in cells]
    spelling = spellings({label for labels in given for label in labels if label}, model_labels)
    weights = [{spelling[label]: weight for label, weight in each.items() if label} for each in weights]

    def applying(cell: Cell, names: Collection[str], numbers: dict[str, float]) -> tuple[str, ...] | None:
        if isinstance(cell, dict) and cell:
            return tuple(label for label, weight in numbers.items() if weight >= 0.5) if numbers else None
        return None if cell is None else tuple(dict.fromkeys(spelling[label] for label in names if label))

    rows = list(map(applying, cells, given, weights))
    multi_label |= any(
        row and len(row) > 1 and (not each or sum(each.values()) > _ONE_AFTER_ROUNDING)
        for row, each in zip(rows, weights, strict=True)
    )
    # Tools write an empty list for a row that nobody has looked at, but many rows of zeros are answers.
    rejected = [_rules_out_every_label(cell, each, len(spelling)) for cell, each in zip(cells, weights, strict=True)]
    multi_label |= not model_labels and sum(rejected) > MIN_ZERO_SHARE * len(rows)
    if not multi_label:
        weights = [{} if zeros else _adding_up_to_one(each) for zeros, each in zip(rejected, weights, strict=True)]
        rows = [_likeliest(each) if each else row or None for row, each in zip(rows, weights, strict=True)]
    probabilities = [each if any(0 < weight < 1 for weight in each.values()) else None for each in weights]
    if any(probabilities):
        chosen = "the labels that have 0.5 or more" if multi_label else "its likeliest label"
        logger.info("The labels have probabilities. Training learns those, and scores compare a row with %s", chosen)
    return rows, probabilities


def _parsed(cells: list[Cell], places: Sequence[Place], separator: str | None, known: set[str]) -> list[Cell]:
    """Lists and objects that are written as text become the real thing. A model's own label is left as it is."""
    strings = {cell for cell in cells if isinstance(cell, str)} - _SHEET_ERRORS
    literals = {each: literal for each in strings - known if (literal := parse_literal(each)) is not None}
    rest = strings - known - literals.keys()
    unquoted = {
        each: labels for each in rest if not starts_like_a_literal(each) and (labels := parse_unquoted_list(each))
    }
    if len(unquoted) == len(rest) and any(len(labels) > 1 or labels[0] in known for labels in unquoted.values()):
        literals |= unquoted
    if literals:
        logger.info("Cells such as %s are read as lists of labels", listing([max(sorted(literals), key=len)]))

    def parsed(cell: Cell) -> Cell:
        if not isinstance(cell, str) or (cell in known and not separator):
            return cell
        if cell in literals or cell in _SHEET_ERRORS:
            return literals.get(cell)
        if starts_like_a_literal(cell):
            raise CellError(f"has {listing([cell])}, which is not a whole, flat list; {_FORMS}")
        return list(map(str.strip, cell.split(separator))) if separator else cell

    return for_each_row(parsed, cells, places)


def _vectors_as_objects(cells: list[Cell], places: Sequence[Place]) -> list[Cell]:
    """`[0, 1, 0]` has a number for each label. Lists such as `[0]`, `[1]` and `[0, 2]` hold the labels themselves."""
    lists = [cell for cell in cells if isinstance(cell, list) and cell]
    lengths = Counter(map(len, lists))
    width = max(lengths, key=lengths.__getitem__, default=0)
    mostly_repeats = 2 * sum(_has_repeats(cell) and _number(cell[0]) is not None for cell in lists) > len(lists)
    unlike_sets = any(map(_has_repeats, lists)) or (len(lengths) == 1 and any(cell != lists[0] for cell in lists))
    if width < 2 or not (mostly_repeats or (unlike_sets and all(map(_is_vector, lists)))):
        return cells
    names = list(map(str, range(width)))
    logger.warning("Each list is read as a number for each of %d labels, named by position: 0 to %d", width, width - 1)

    def as_object(cell: Cell) -> Cell:
        if cell and not (isinstance(cell, list) and len(cell) == width):
            raise CellError(f"does not have a list of {width} numbers, as the other rows do")
        return dict(zip(names, cell, strict=True)) if cell else cell

    return for_each_row(as_object, cells, places)


def _rules_out_every_label(cell: Cell, weights: dict[str, float], labels: int) -> bool:
    """A row that lists only its likeliest labels may leave the rest of the probability to the others."""
    lists_all = isinstance(cell, dict) and sum(map(bool, cell.values())) == labels
    return bool(weights) and (total := sum(weights.values())) < 0.5 and (lists_all or not total)


def _adding_up_to_one(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {label: weight / total for label, weight in weights.items()}


def _likeliest(weights: dict[str, float]) -> tuple[str, ...] | None:
    highest = max(weights.values())
    labels = tuple(label for label, weight in weights.items() if weight == highest)
    return labels if len(labels) == 1 else None


def _weights(cell: Cell) -> dict[str, float]:
    """Empty if the cell has no number for any label."""
    if not isinstance(cell, dict) or all(not each or _number(each) == _NOT_LABELLED for each in cell.values()):
        return {}
    weights = {}
    for label, text in cell.items():
        if (weight := _FLAGS.get(text.lower(), _number(text.replace(",", ".")))) is None or not _is_weight(weight):
            raise CellError(
                f"has {listing([text])} for {listing([label])}; give 0 or 1, true or false, or a probability"
            )
        weights[label] = max(weight, 0)
    return weights


def _is_vector(cell: list[str]) -> bool:
    return all((number := _number(each)) is not None and _is_weight(number) for each in cell)


def _is_weight(number: float) -> bool:
    return 0 <= number <= 1 or number == -1


def _has_repeats(cell: list[str]) -> bool:
    return len(set(cell)) < len(cell)


@lru_cache(1024)
def _number(text: str) -> float | None:
    try:
        return float(_BOOLEANS.get(text.lower(), text))
    except ValueError:
        return None
