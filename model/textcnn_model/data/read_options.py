"""What a user can say about a file, for when the file does not say it itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """A column is a name in any case, or a position from 1. What is not given is worked out from the file."""

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_separator: str | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    model_fields: tuple[str, ...] = ()  # The columns that the model at hand was trained on.
    verbatim: bool = False  # Keep blank rows and stray spaces, and mark a broken row rather than stop at it.
