"""Texts made up from the labelled ones, for a teacher to label when there are few real ones."""

import random
from collections import defaultdict
from collections.abc import Sequence

from torch.nn import functional

from textcnn_model.training.vocabulary.build import Vocabulary
from textcnn_model.training.vocabulary.tokenizer import fold, is_unspaced

_SPLICED, _CROPPED, _SWAPPED = 1 / 3, 1 / 5, 0.3
_NEIGHBOURS = 15
_MIN_LETTERS = 4
_MAX_WORDS = 60


def make_up(
    texts: Sequence[str], folds: Sequence[int], vocabulary: Vocabulary, count: int, draw: random.Random
) -> tuple[list[str], list[int]]:
    """New texts, and the fold that each came from. A model must not see those made from its held-out rows."""
    words = [_words(text)[:_MAX_WORDS] for text in texts]
    similar = _similar_words({word for each in words for word in each}, vocabulary)
    by_fold = defaultdict(list)
    for each, number in zip(words, folds, strict=True):
        by_fold[number].append(each)
    made: dict[str, int] = {}
    for row in draw.choices(range(len(texts)), k=count):
        new, kind = words[row], draw.random()
        if kind < _SPLICED:
            other = draw.choice(by_fold[folds[row]])
            new = new[: draw.randint(0, len(new))] + other[draw.randint(0, len(other)) :]
        elif kind < _SPLICED + _CROPPED:
            start = draw.randint(0, len(new) // 2)
            new = new[start : draw.randint(min(start + 2, len(new)), len(new))]
        new = [draw.choice(similar[word]) if word in similar and draw.random() < _SWAPPED else word for word in new]
        if new and new != words[row]:
            made["".join(word + " " * (not is_unspaced(word[0])) for word in new).strip()] = folds[row]
    return list(made), list(made.values())


def _words(text: str) -> list[str]:
    """In scripts without spaces, pairs of characters stand in for words."""
    chunks = fold(text[: 20 * _MAX_WORDS]).split()
    pairs = (
        [each[at : at + 2] for at in range(0, len(each), 2)] if is_unspaced(each[0]) else [each] for each in chunks
    )
    return [word for each in pairs for word in each]


def _similar_words(words: set[str], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """The nearest whole words in the embedding table."""
    rows = {
        token: row
        for row, token in enumerate(vocabulary.tokens)
        if token.isalpha() and len(token) >= (2 if is_unspaced(token[0]) else _MIN_LETTERS)
    }
    if len(rows) <= _NEIGHBOURS:
        return {}
    candidates, known = list(rows), sorted(words & rows.keys())
    table = functional.normalize(vocabulary.table, dim=1)
    against, nearest = table[list(rows.values())].T, []
    for block in table[[rows[word] for word in known]].split(1024):  # type: ignore[no-untyped-call]
        nearest += (block @ against).topk(_NEIGHBOURS + 1).indices[:, 1:].tolist()
    return {word: [candidates[index] for index in each] for word, each in zip(known, nearest, strict=True)}
