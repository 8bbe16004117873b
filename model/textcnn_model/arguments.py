"""What `predict` accepts, in process and through a client."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real

from textcnn_model.errors import InvalidInputError
from textcnn_model.fields import Text


def checked_texts(texts: Iterable[Text]) -> Iterator[str | dict[str, str | None]]:
    if isinstance(texts, str | Mapping):
        raise InvalidInputError("expected a list of texts, not one text; put it in a list")
    if hasattr(type(texts), "columns"):  # Iterating over a data frame gives the names of its columns.
        raise InvalidInputError(
            'expected a list of texts, not a table; pass one column, as in frame["text"], or for a model with '
            'fields, frame[fields].to_dict("records")'
        )
    for index, text in enumerate(texts):
        if isinstance(text, str):
            yield text
        elif isinstance(text, Mapping):
            yield {str(name): _checked_field(value, index, name) for name, value in text.items()}
        else:
            raise InvalidInputError(f"texts[{index}] is {type(text).__name__}, not str")


def _checked_field(value: object, index: int, name: str) -> str | None:
    if isinstance(value, str):
        return str(value)  # NumPy's strings are a subclass.
    if value is None or (isinstance(value, Real) and value != value):  # pandas has NaN for an empty cell.
        return None
    raise InvalidInputError(f"texts[{index}][{name!r}] is {type(value).__name__}, not str")
