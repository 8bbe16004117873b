"""Pretrained vectors, whatever they came from."""

import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from textcnn_model.training.vocabulary.tokenizer import CONTINUES, fold


class Vectors:
    """`rows` maps tokens, commonest first and spelled as our tokenizers spell them, to rows of `table`."""

    def __init__(self, name: str, tokens: Iterable[str], table: NDArray[np.float32]) -> None:
        self.name = name
        self.table = table
        self.rows: dict[str, int] = {}
        capitalised: set[str] = set()
        for row, token in enumerate(tokens):
            key = fold(token)
            if key not in self.rows and key != token:
                capitalised.add(key)
            if key not in self.rows or (key == token and key in capitalised):  # "apple" beats "Apple".
                self.rows[key] = row

    def nearest(self, token: str) -> int | None:
        """The row for a token, or else for its spelling without accents, or at the other end of a word."""
        bare = "".join(each for each in unicodedata.normalize("NFD", token) if not unicodedata.combining(each))
        moved = (each[2:] if each.startswith(CONTINUES) else CONTINUES + each for each in (token, bare))
        return next((self.rows[each] for each in (token, bare, *moved) if each in self.rows), None)
