"""Which column holds the texts, and which the labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from textcnn_model.errors import DataError, listing


@dataclass(frozen=True)
class Role:
    """`own_names` settle the matter. One of `usual_names` does only if it has no rival in the file."""

    name: str
    own_names: frozenset[str]
    usual_names: frozenset[str]

    def matches(self, columns: Sequence[str], wanted: str | None) -> list[int]:
        """The columns whose names fit the role."""
        keys = [_key(column) for column in columns]
        if wanted is not None and not wanted.isdecimal():
            choices = [frozenset({_key(wanted)})]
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
        raise DataError(
            f"{problem}; the columns are {listing(columns, 30)}; "
            f"give a name, or a position from 1, with --{self.name}-column"
        )


def _role(name: str, usual_names: str) -> Role:
    return Role(name, frozenset({name, f"{name}s"}), frozenset(usual_names.split()))


def _key(column: str) -> str:
    return re.sub(r"[\s_-]", "", column).casefold()


TEXT = _role(
    "text",
    "sentence review reviewtext message body content comment commenttext tweet utterance query question "
    "description document sequence phrase headline title subject summary input sms email feedback",
)
LABEL = _role(
    "label",
    "class classes category categories intent target sentiment polarity topic topics tag tags emotion "
    "emotions labeltext labelname classname",
)
