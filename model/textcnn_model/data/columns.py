"""Which columns hold the texts, and which the labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError, NoLabelsError, listing
from textcnn_model.fields import name_key
from textcnn_model.prediction import PROBABILITY_PREFIX

SUGGESTED = "suggested_label"
_SCORED = re.compile(f".*?{PROBABILITY_PREFIX}")  # After any --prefix.


@dataclass(frozen=True)
class Role:
    """A column with one of `own_names` is preferred. One of `usual_names` is chosen only if no other column has one."""

    name: str
    own_names: frozenset[str]
    usual_names: frozenset[str]
    advice: str = ""

    def matches(self, columns: Sequence[str], wanted: str | None) -> list[int]:
        """The columns whose names fit the role."""
        keys = [name_key(column) for column in columns]
        if wanted is not None and not wanted.isdecimal():
            choices = [frozenset({name_key(wanted)})]
        else:
            choices = [self.own_names, self.usual_names]
        for names in choices:
            if found := [index for index, key in enumerate(keys) if key in names]:
                return found
        return []

    def find(self, columns: Sequence[str], wanted: str | None) -> int:
        if wanted is not None and columns.count(wanted) == 1:
            return columns.index(wanted)
        if wanted is not None and wanted.isdecimal():
            found = [int(wanted) - 1] if 1 <= int(wanted) <= len(columns) else []
        else:
            found = self.matches(columns, wanted)
        if len(found) == 1:
            return found[0]
        problem = f"cannot tell which column holds the {self.name}s"
        if wanted is not None and not found:
            problem = f"there is no column {wanted!r}"
        advice = f"give a name, or a position from 1, with --{self.name}-column{self.advice}"
        if columns and columns[0].startswith("'"):
            advice = f"if ' quotes the cells, give --quote-char \"'\"; or else {advice}"
        kind = NoLabelsError if self is LABEL and not found else DataError
        raise kind(f"{problem}; the columns are {listing(columns, 30)}; {advice}")


def text_matches(columns: Sequence[str], options: ReadOptions) -> list[int]:
    """The columns whose names suggest a text, or a field of one."""
    return [index for wanted in _wanted(columns, options) for index in TEXT.matches(columns, wanted)]


def label_matches(columns: Sequence[str], options: ReadOptions) -> list[int]:
    return [index for wanted in options.label_columns or [None] for index in LABEL.matches(columns, wanted)]


def find_label_columns(columns: Sequence[str], options: ReadOptions) -> dict[int, str]:
    """Each one's index, and the label that it stands for if there are several. `prefix*` names all that start so.

    In a file from `score --probabilities` that has no labels of its own, they are the probabilities.
    """
    wanted: Sequence[str | None] = options.label_columns or [None]
    prefixes = Counter(found[0] for name in columns if (found := _SCORED.match(name)))
    scored = [f"{prefix}*" for prefix, count in prefixes.items() if count > 1]
    if scored and not (options.label_columns or label_matches(columns, options)):
        if len(scored) > 1:
            raise DataError(f"it has several models' probabilities; give --label-column one of {listing(scored)}")
        wanted = scored
    labels: dict[int, str] = {}
    for each in wanted:
        prefix = each[:-1] if each and each.endswith("*") and each not in columns else ""
        if starting := [index for index, name in enumerate(columns) if prefix and name.startswith(prefix)]:
            labels |= {index: columns[index].removeprefix(prefix).strip() for index in starting}
        else:
            try:
                index = LABEL.find(columns, each)
            except NoLabelsError as error:  # With only some of its label columns, a file is not simply unlabelled.
                if labels or any(LABEL.matches(columns, other) for other in wanted if other and not other.isdecimal()):
                    raise DataError(str(error)) from None
                raise
            labels[index] = columns[index].strip().removeprefix(PROBABILITY_PREFIX)
    return labels


def find_text_columns(columns: Sequence[str], options: ReadOptions) -> list[int]:
    """In the order that they are joined in."""
    fields = [name_key(field) for field in options.model_fields]
    try:
        found = [TEXT.find(columns, wanted) for wanted in _wanted(columns, options)]
    except DataError as error:
        if options.text_columns or not fields:
            raise
        raise DataError(f"the model reads {listing(options.model_fields)}, but {error}") from error
    if len(set(found)) < len(found):
        raise DataError(f"--text-column names a column twice, in {listing(options.text_columns)}")
    by_key = {name_key(columns[index]): index for index in found}
    return [by_key[key] for key in fields] if sorted(by_key) == sorted(fields) else found


def _wanted(columns: Sequence[str], options: ReadOptions) -> Sequence[str | None]:
    """What the user named; or else the model's fields, if the file has any of them; or else any usual name."""
    if options.text_columns:
        return options.text_columns
    keys, fields = set(map(name_key, columns)), options.model_fields
    # For a model of several fields, a column such as "title" holds only a part of the text.
    whole_text = len(fields) < 2 or not keys.isdisjoint(TEXT.own_names)
    return [None] if keys.isdisjoint(map(name_key, fields)) and whole_text else fields


def _role(name: str, usual_names: str, advice: str = "") -> Role:
    return Role(name, frozenset({name, f"{name}s"}), frozenset(usual_names.split()), advice)


TEXT = _role(
    "text",
    "sentence review reviewtext message body content comment commenttext tweet utterance query question "
    "description document sequence phrase headline title subject summary input sms email feedback",
)
LABEL = _role(
    "label",
    "class classes category categories intent target sentiment polarity topic topics tag tags emotion "
    "emotions labeltext labelname classname cats",
    ", and repeat it if there is a 0/1 column for each label",
)
