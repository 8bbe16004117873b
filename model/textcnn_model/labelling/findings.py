"""What `suggest` and `audit` return. A `row` is a position in the data, counted from 0."""

import msgspec

from textcnn_model.data.table import Place


class Suggestion(msgspec.Struct, frozen=True):
    """A row to label, with our best guess. There is no guess until there are labels, or names for them."""

    row: int
    text: str
    suggested: str | list[str] | None


class Suspect(msgspec.Struct, frozen=True):
    """`suspicion` runs from 0 to 1. It is over 0.5 if a model that did not see the row prefers another label."""

    row: int
    line: Place
    text: str
    given: str | list[str]
    suggested: str | list[str]
    suspicion: float


class ConfusedPair(msgspec.Struct, frozen=True):
    """Two labels, and the share of their rows that a model gives to the other one. Pure chance would give half."""

    labels: tuple[str, str]
    rows: int
    confused: float


class Audit(msgspec.Struct, frozen=True):
    suspects: list[Suspect]  # Every labelled row, the likeliest to be wrong first.
    conflicts: list[list[Suspect]]  # For each text that has two labels, its rows.
    confused_pairs: list[ConfusedPair]
