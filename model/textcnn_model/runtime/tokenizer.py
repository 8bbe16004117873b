"""Texts to token ids, by the same code in training and serving."""

import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from textcnn_model.bundle.config import TextRules
from textcnn_model.errors import InvalidInputError

TokenIds = NDArray[np.int64]


class Encoded(NamedTuple):
    texts: list[str]
    token_ids: list[TokenIds]
    truncated: list[bool]
    unreadable: list[bool]  # Whether the model has nothing to go on.


def compile_tokenizer(tokenizer_json: str) -> CompiledTokenizer:
    return Tokenizer.from_str(tokenizer_json).compile()


class TextTokenizer:
    def __init__(self, tokenizer: CompiledTokenizer, rules: TextRules) -> None:
        self._tokenizer = tokenizer
        self._rules = rules
        self._at_limit = Truncation(rules.max_tokens, direction=rules.truncation_side)
        # One token past the limit tells a text that was cut from one that just fits.
        self._past_limit = Truncation(rules.max_tokens + 1, direction=rules.truncation_side)
        self._max_characters = rules.max_characters
        self._kept, self._readable = (
            slice(limit) if rules.truncation_side == "right" else slice(-limit, None)
            for limit in (rules.max_tokens, self._max_characters)
        )
        special_ids = self._token_ids([""], None)[0].tolist()
        self.empty_length = len(special_ids)
        self._is_word = cache(partial(_is_word, tokenizer, {rules.unknown_id, *special_ids}))

    def read(self, texts: list[str]) -> Encoded:
        """A text is unreadable if it has no tokens, or only unknown ones among punctuation and digits."""
        token_ids, truncated = self.encode(texts)
        empty, is_word = self.empty_length, self._is_word
        unreadable = [
            len(ids) == empty or not (is_word(ids.item(0)) or self._is_readable(ids.tolist())) for ids in token_ids
        ]
        return Encoded(texts, token_ids, truncated, unreadable)

    def encode(self, texts: Sequence[str]) -> tuple[list[TokenIds], list[bool]]:
        """Each text's token ids, up to the limit, and whether it had more."""
        if max(map(len, texts), default=0) > self._max_characters:
            token_ids, truncated = self.encode([text[self._readable] for text in texts])
            return token_ids, [
                cut or len(text) > self._max_characters for cut, text in zip(truncated, texts, strict=True)
            ]
        rules = self._rules
        if rules.drop_unknown:
            token_ids = [ids[ids != rules.unknown_id] for ids in self._token_ids(texts, None)]
        else:
            token_ids = self._token_ids(texts, self._past_limit)
        truncated = [len(ids) > rules.max_tokens for ids in token_ids]
        if not any(truncated):
            return token_ids, truncated
        if rules.special_tokens:  # Only the tokenizer knows how to cut a text and keep them.
            return self._token_ids(texts, self._at_limit), truncated
        return [ids[self._kept] for ids in token_ids], truncated

    def bare_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's own tokens: all of them, and no special ones."""
        encodings = self._tokenizer.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        )
        dropped = self._rules.unknown_id if self._rules.drop_unknown else None
        return [[each for each in encoding.ids if each != dropped] for encoding in encodings]

    def _is_readable(self, ids: list[int]) -> bool:
        return self._rules.unknown_id not in ids or any(map(self._is_word, ids))

    def _token_ids(self, texts: Sequence[str], truncation: Truncation | None) -> list[TokenIds]:
        try:
            encodings = self._tokenizer.encode_batch(
                texts,
                add_special_tokens=self._rules.special_tokens,
                encode_special_tokens=True,  # "[PAD]" typed in a text is just text.
                padding=None,
                truncation=truncation,
            )
        except TypeError as error:
            raise InvalidInputError(
                "a text is not valid Unicode (it has a lone surrogate); check how it was decoded"
            ) from error
        return cast("list[TokenIds]", [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings])


def _is_word(tokenizer: CompiledTokenizer, special_ids: set[int | None], token_id: int) -> bool:
    """Whether a token has a letter or an emoji in it."""
    token = "" if token_id in special_ids else tokenizer.id_to_token(token_id) or ""
    # SentencePiece writes a space as U+2581, which is a symbol.
    return any(each.isalpha() or unicodedata.category(each) == "So" for each in token.replace("\u2581", ""))
