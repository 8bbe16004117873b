"""What `predict` accepts, in process and through a client."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real

from textcnn_model.errors import InvalidInputError
from textcnn_model.fields import Text


def checked_texts(texts: Iterable[Text]) -> Iterator[str | dict[str, str | None]]:
    if isinstance(texts, str | Mapping):
        raise InvalidInputError("expected a list of texts, not one text; put it in a list")
    for index, text in enumerate(texts):
        if isinstance(text, str):
            yield text
        elif isinstance(text, Mapping):
            yield {str(name): _checked_field(value, index, name) for name, value in text.items()}
        else:
            raise InvalidInputError(f"texts[{index}] is {type(text).__name__}, not str")


def check_options(top_k: int | None, threshold: float | None) -> None:
    if top_k is not None and top_k < 1:
        raise InvalidInputError(f"top_k must be at least 1, not {top_k}")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InvalidInputError(f"threshold must be from 0 to 1, not {threshold}")


def _checked_field(value: object, index: int, name: str) -> str | None:
    if isinstance(value, str):
        return str(value)  # NumPy's strings are a subclass.
    if value is None or (isinstance(value, Real) and value != value):  # pandas has NaN for an empty cell.
        return None
    raise InvalidInputError(f"texts[{index}][{name!r}] is {type(value).__name__}, not str")
