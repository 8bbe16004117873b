"""What a user can say about a file, for when the file does not say it itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """A column is a name in any case, or a position from 1. What is not given is worked out from the file."""

    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()  # If there are several, each is a label.
    label_separator: str | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    quote_char: str | None = None  # An empty string means that nothing is quoted.
    escape_char: str | None = None
    model_fields: tuple[str, ...] = ()  # The columns that the model at hand was trained on.
