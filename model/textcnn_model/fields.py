"""A text that comes in several fields, such as a subject and a body."""

import re
from collections.abc import Iterable, Mapping, Sequence

from textcnn_model.errors import InvalidInputError, listing

Text = str | Mapping[str, str | None]

MAX_NAME_LENGTH = 1000  # The search for a header also meets whole texts, which would be slow to normalize.
_SEPARATORS = re.compile(r"[\s_-]")


def join_fields(values: Iterable[str]) -> str:
    """The one text that a model reads, both in training and in prediction."""
    return "\n".join(filter(None, map(str.strip, values)))


def name_key(name: str) -> str:
    """Names of columns and fields are the same if they differ only in case, spaces, dashes and underscores."""
    return name if len(name) > MAX_NAME_LENGTH else _SEPARATORS.sub("", name).casefold()


def joined_texts(texts: Iterable[Text], fields: Sequence[str]) -> list[str]:
    """`fields` are the model's, in its order. One that a text leaves out is empty."""
    return [text if isinstance(text, str) else _joined(text, fields) for text in texts]


def _joined(text: Mapping[str, str | None], fields: Sequence[str]) -> str:
    if not fields:
        raise InvalidInputError("this model was not trained on named fields; give each text as a string")
    if text.keys() - fields:
        text = _respelled(text, fields)
    return join_fields([text.get(name) or "" for name in fields])


def _respelled(text: Mapping[str, str | None], fields: Sequence[str]) -> dict[str, str | None]:
    spellings = {name_key(name): name for name in fields}
    if unknown := [name for name in text if name_key(name) not in spellings]:
        raise InvalidInputError(f"the model has no field {listing(unknown, 3)}; its fields are {listing(fields)}")
    respelled = {spellings[name_key(name)]: value for name, value in text.items()}
    if len(respelled) < len(text):
        raise InvalidInputError(f"a field is given twice among {listing(text)}; give each one once")
    return respelled
