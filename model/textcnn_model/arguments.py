"""What `predict` accepts, in process and through a client."""

from collections.abc import Iterable, Iterator

from textcnn_model.errors import InvalidInputError


def checked_texts(texts: Iterable[str]) -> Iterator[str]:
    if isinstance(texts, str):
        raise InvalidInputError("expected a list of texts, not one text; put it in a list")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InvalidInputError(f"texts[{index}] is {type(text).__name__}, not str")
        yield text


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and top_k < 1:
        raise InvalidInputError(f"top_k must be at least 1, not {top_k}")
