"""Texts to token ids, by the same code in training and serving."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from textcnn_model.bundle.config import SEPARATOR, TextRules
from textcnn_model.errors import InvalidInputError
from textcnn_model.runtime.token_batch import TokenBatch, TokenIds

_as_array = cast("Callable[[object], TokenIds]", np.from_dlpack)


class Encoded(NamedTuple):
    texts: list[str]
    token_ids: TokenBatch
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
        # "[PAD]" typed in a text is just text.
        self._settings: dict[str, Any] = {"encode_special_tokens": True, "padding": None}
        special_ids = self._one_by_one([""], None)[0].tolist()
        self.empty_length = len(special_ids)
        self._is_word = cache(partial(_is_word, tokenizer, {rules.unknown_id, *special_ids}))

    def read(self, texts: list[str]) -> Encoded:
        """A text is unreadable if it has no tokens, or only unknown ones among punctuation and digits."""
        batch, truncated = self.encode(texts)
        empty, is_word, id_at = self.empty_length, self._is_word, batch.ids.item
        unreadable = [
            length == empty or not (is_word(id_at(start)) or self._is_readable(batch.ids[start : start + length]))
            for start, length in zip(batch.starts, batch.lengths, strict=True)
        ]
        return Encoded(texts, batch, truncated, unreadable)

    def encode(self, texts: Sequence[str]) -> tuple[TokenBatch, list[bool]]:
        """Each text's token ids, up to the limit, and whether it had more."""
        if not texts:
            return TokenBatch.of([]), []
        if max(map(len, texts)) > self._max_characters:
            batch, truncated = self.encode([text[self._readable] for text in texts])
            return batch, [cut or len(text) > self._max_characters for cut, text in zip(truncated, texts, strict=True)]
        rules = self._rules
        try:
            if rules.joinable:
                batch = self._joined(texts)
            elif rules.drop_unknown:
                batch = TokenBatch.of([ids[ids != rules.unknown_id] for ids in self._one_by_one(texts, None)])
            else:
                batch = TokenBatch.of(self._one_by_one(texts, self._past_limit))
        except (TypeError, UnicodeError) as error:
            raise InvalidInputError(
                "a text is not valid Unicode (it has a lone surrogate); check how it was decoded"
            ) from error
        if max(batch.lengths) <= rules.max_tokens:
            return batch, [False] * len(texts)
        truncated = [length > rules.max_tokens for length in batch.lengths]
        if rules.special_tokens:  # Only the tokenizer knows how to cut a text and keep them.
            return TokenBatch.of(self._one_by_one(texts, self._at_limit)), truncated
        return TokenBatch.of([ids[self._kept] for ids in batch]), truncated

    def bare_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's own tokens: all of them, and no special ones."""
        texts = _without_separators(texts) if self._rules.joinable else texts
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False, truncation=None, **self._settings)
        dropped = self._rules.unknown_id if self._rules.drop_unknown else None
        return [[each for each in encoding.ids if each != dropped] for encoding in encodings]

    def spellings(self, token_ids: list[int]) -> list[str]:
        """Each token without WordPiece's mark for the rest of a word."""
        return [token.removeprefix("##") or token for token in self._tokenizer.decode_tokens(token_ids)]

    def _is_readable(self, token_ids: TokenIds) -> bool:
        ids = token_ids.tolist()
        return self._rules.unknown_id not in ids or any(map(self._is_word, ids))

    def _joined(self, texts: Sequence[str]) -> TokenBatch:
        """As one long text, which takes the tokenizer little more than half the time."""
        joined = SEPARATOR.join(texts)
        if joined.count(SEPARATOR) >= len(texts):
            joined = SEPARATOR.join(_without_separators(texts))
        ids = _as_array(self._tokenizer.encode(joined).ids_dlpack)
        if len(texts) == 1:
            return TokenBatch(ids, [0], [len(ids)])
        edges = np.concatenate(([-1], (ids == self._rules.padding.pad_id).nonzero()[0], [len(ids)]))
        starts = edges[:-1] + 1
        return TokenBatch(ids, starts.tolist(), (edges[1:] - starts).tolist())

    def _one_by_one(self, texts: Sequence[str], truncation: Truncation | None) -> list[TokenIds]:
        encodings = self._tokenizer.encode_batch(
            texts, add_special_tokens=self._rules.special_tokens, truncation=truncation, **self._settings
        )
        return [_as_array(each.ids_dlpack) for each in encodings]


def _without_separators(texts: Sequence[str]) -> list[str]:
    return [text.replace(SEPARATOR, "") for text in texts]


def _is_word(tokenizer: CompiledTokenizer, special_ids: set[int | None], token_id: int) -> bool:
    """Whether a token has a letter or an emoji in it."""
    token = "" if token_id in special_ids else tokenizer.id_to_token(token_id) or ""
    # SentencePiece writes a space as U+2581, which is a symbol.
    return any(each.isalpha() or unicodedata.category(each) == "So" for each in token.replace("\u2581", ""))
