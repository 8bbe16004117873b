"""A tokenizer that fits the training texts, and the embedding table to start from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from textcnn_model.architecture.network_file import DEFAULT_EMBEDDING_DIM
from textcnn_model.errors import EmbeddingError
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.vocabulary.selection import select_tokens
from textcnn_model.training.vocabulary.sources import load_vectors
from textcnn_model.training.vocabulary.tokenizer import CONTINUES, PAD, UNKNOWN, Scheme, count_words, is_unspaced
from textcnn_model.training.vocabulary.vectors import Vectors

_PRETRAINED_DEVIATION = 0.3
_RANDOM_DEVIATION = 0.1
_MIN_UNSPACED_SHARE = 0.3


class Vocabulary(NamedTuple):
    tokenizer_json: str
    tokens: list[str]
    table: Tensor  # [tokens, embed]
    frozen_columns: int  # How many, from the left, training must leave as they are.
    source: str


def build_vocabulary(texts: Sequence[str], recipe: Recipe, ignored: tuple[str, ...] = ()) -> Vocabulary:
    """`ignored` are patterns that the tokenizer is to read as spaces."""
    counts = count_words(texts)
    words = counts.occurrences
    one_hot = recipe.network is not None and recipe.network.embedding == "one-hot"
    vectors = load_vectors("random" if one_hot or recipe.variant == "rand" else recipe.embeddings, words)
    unspaced_share = sum(count for word, count in words.items() if is_unspaced(word[0])) / max(words.total(), 1)
    unspaced = recipe.tokenizer == "subword" and vectors is not None and unspaced_share >= _MIN_UNSPACED_SHARE
    scheme = Scheme(recipe.tokenizer, unspaced, ignored)
    tokens = [PAD, UNKNOWN, *select_tokens(scheme, texts, counts, vectors.rows if vectors else [])]
    tokens = tokens[: recipe.vocabulary_size]

    width = recipe.embedding_dim or (recipe.network.embedding_dim if recipe.network else None)
    if one_hot:  # The commonest tokens get a channel each. The pad and the unknown token get none.
        width = width or min(len(tokens) - 2, DEFAULT_EMBEDDING_DIM)
        tokens = tokens[: width + 2]
        table = torch.cat([torch.zeros(2, width), torch.eye(len(tokens) - 2, width)])
        return Vocabulary(scheme.tokenizer(tokens).to_str(), tokens, table, width, "one-hot")
    width = width or min(DEFAULT_EMBEDDING_DIM, vectors.table.shape[1] if vectors else 2**31)
    table = torch.randn(len(tokens), width) * _RANDOM_DEVIATION
    if vectors is not None:
        _fill(table, tokens, vectors)
    table[:2] = 0  # The pad must be zero. An unknown token starts by saying nothing, too.
    if recipe.variant == "multichannel":
        table = table.repeat(1, 2)
    frozen = width if recipe.variant in ("static", "multichannel") else 0
    return Vocabulary(scheme.tokenizer(tokens).to_str(), tokens, table, frozen, vectors.name if vectors else "random")


def _fill(table: Tensor, tokens: Sequence[str], vectors: Vectors) -> None:
    """Give each token its pretrained vector or, failing that, the sum of its pieces' vectors."""
    if table.shape[1] > vectors.table.shape[1]:
        raise EmbeddingError(f"--embedding-dim can be at most {vectors.table.shape[1]}, the width of {vectors.name}")
    parts = {index: rows for index, token in enumerate(tokens) if (rows := _rows_for(token, vectors))}
    needed = sorted({row for rows in parts.values() for row in rows})
    if len(needed) < 2:
        raise EmbeddingError(f"{vectors.name} has no vectors for these texts; choose other --embeddings")
    reduced = dict(zip(needed, _reduce(torch.from_numpy(vectors.table[needed]), table.shape[1]), strict=True))
    for index, rows in parts.items():
        table[index] = sum(reduced[row] for row in rows) / len(rows) ** 0.5


def _rows_for(token: str, vectors: Vectors) -> list[int]:
    if (row := vectors.nearest(token)) is not None:
        return [row]
    for end in range(len(token) - 1, 1 + len(CONTINUES) * token.startswith(CONTINUES), -1):
        if (row := vectors.rows.get(token[:end])) is not None:
            return [row, *_rows_for(CONTINUES + token[end:], vectors)]
    return []


def _reduce(vectors: Tensor, width: int) -> Tensor:
    """Centred, on their principal axes, and at the scale that the recipe was tuned for."""
    centred = (vectors - vectors.mean(dim=0)).double()
    reduced: Tensor = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -width:]
    return (reduced * _PRETRAINED_DEVIATION / reduced.std().clamp(min=1e-12)).float()
