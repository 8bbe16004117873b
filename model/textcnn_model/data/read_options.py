"""What a user can say about a file, for when the file does not say it itself."""

from dataclasses import dataclass

from textcnn_model.declared import option
from textcnn_model.errors import InvalidInputError

LABEL_OPTIONS = ("label_columns", "label_separator")


@dataclass(frozen=True)
class ReadOptions:
    """A column is a name in any case, or a position from 1. What is not given is worked out from the file."""

    text_columns: tuple[str, ...] = option(
        (),
        "The column of texts, if it has no usual name such as 'text'. Give several to join them.",
        "text_column",
        "NAME|N",
    )
    label_columns: tuple[str, ...] = option(
        (),
        "The column of labels, if it has no usual name such as 'label'. Give several if each label has a 0/1 column.",
        "label_column",
        "NAME|N",
    )
    label_separator: str | None = option(None, "The text between the labels in a cell that has several.")
    sheet: str | None = option(None, "The sheet to read, if several sheets of a workbook have data.")
    header: bool | None = option(None, "Whether the first row names the columns, if that is unclear.")
    encoding: str = option("utf-8", "The text encoding of the file, such as cp1252, gb18030 or utf-16.")
    quote_char: str | None = option(None, "The quote mark of a CSV file. Give '' if it has none.", metavar="C")
    escape_char: str | None = option(None, "The escape character of a CSV file, such as \\.", metavar="C")
    model_fields: tuple[str, ...] = ()  # The columns that the model at hand was trained on.

    def __post_init__(self) -> None:
        for name, value in (("--quote-char", self.quote_char), ("--escape-char", self.escape_char)):
            if value and (len(value) > 1 or value.isspace()):
                raise InvalidInputError(f"{name}: give one visible character, not {value!r}")
