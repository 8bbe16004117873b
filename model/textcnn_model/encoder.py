"""Texts to token ids, by the same code in training and serving."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from textcnn_model.config import TextRules
from textcnn_model.errors import InvalidInputError

PAD_ID = 0

TokenIds = NDArray[np.int64]


class Encoder:
    def __init__(self, tokenizer_json: str, rules: TextRules) -> None:
        tokenizer = Tokenizer.from_str(tokenizer_json)
        # One token past the limit tells a text that was cut from one that just fits.
        tokenizer.truncation = Truncation(rules.max_tokens + 1)
        self._tokenizer = tokenizer.compile()
        self._max_tokens = rules.max_tokens

    def encode(self, texts: Sequence[str]) -> tuple[list[TokenIds], list[bool]]:
        """Each text's token ids, up to the limit, and whether it had more."""
        try:
            encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        except TypeError as error:
            raise InvalidInputError(
                "a text is not valid Unicode (it has a lone surrogate); check how it was decoded"
            ) from error
        token_ids = cast("list[TokenIds]", [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings])
        truncated = [len(ids) > self._max_tokens for ids in token_ids]
        if any(truncated):
            token_ids = [ids[: self._max_tokens] for ids in token_ids]
        return token_ids, truncated
