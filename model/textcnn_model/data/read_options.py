"""What a user can say about a file, for when the file does not say it itself."""

from dataclasses import dataclass

from textcnn_model.declared import option
from textcnn_model.errors import InvalidInputError

LABEL_OPTIONS = ("label_columns", "label_separator")


@dataclass(frozen=True)
class ReadOptions:
    """A column is a name in any case, or a position from 1. What is not given is worked out from the file."""

    text_columns: tuple[str, ...] = option(
        (), "Only needed if it has no usual name, such as 'text'. Several are joined.", "text_column", "NAME|N"
    )
    label_columns: tuple[str, ...] = option(
        (),
        "Only needed if it has no usual name, such as 'label'. Give several if each label has a 0/1 column.",
        "label_column",
        "NAME|N",
    )
    label_separator: str | None = option(None, "What stands between a row's several labels.")
    sheet: str | None = option(None, "Only needed if several sheets of a workbook hold data.")
    header: bool | None = option(None, "Only needed if the first row leaves it unclear.")
    encoding: str = option("utf-8", "Such as cp1252, gb18030 or utf-16.")
    quote_char: str | None = option(None, "What quotes a CSV cell, if not \". Give '' for nothing.", metavar="C")
    escape_char: str | None = option(None, "What a CSV file puts before a quote mark, such as \\.", metavar="C")
    model_fields: tuple[str, ...] = ()  # The columns that the model at hand was trained on.

    def __post_init__(self) -> None:
        for name, value in (("--quote-char", self.quote_char), ("--escape-char", self.escape_char)):
            if value and (len(value) > 1 or value.isspace()):
                raise InvalidInputError(f"{name}: give one visible character, not {value!r}")
