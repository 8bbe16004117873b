"""Which tokens a model gets. Each costs a row of the lookup tables, so the most useful come first."""

import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from textcnn_model.training.vocabulary.tokenizer import CONTINUES, PAD, UNKNOWN, Scheme, WordCounts

_ALWAYS = string.ascii_lowercase + string.digits + string.punctuation
_MAX_AFFIX_LENGTH = 5
# Anyone who has a model can read its tokens. So one that comes from the training texts must not be a private detail.
_MIN_TEXTS = 3
_MAX_WORD_LENGTH = 30
_MAX_LENGTH_WITH_DIGITS = 3  # Enough for "404" and "mp3", and too short for a PIN or a group of a card's digits.


def select_tokens(scheme: Scheme, texts: Sequence[str], counts: WordCounts, pretrained: Iterable[str]) -> list[str]:
    words = counts.occurrences
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    alphabet = _by_count(characters)
    if scheme.kind == "char":
        return [" ", *alphabet] if any(len(text.split()) > 1 for text in texts) else alphabet

    offered = list(dict.fromkeys(_usable(pretrained, scheme, {_script(each) for each in alphabet})))
    recurring = [word for word in _by_count(words) if counts.texts[word] >= _MIN_TEXTS and not _is_code(word)]
    if scheme.kind == "word":
        # Rare words are left unknown, so that the unknown token gets trained.
        known = set(offered).union(recurring)
        return list(dict.fromkeys([*(word for word in _by_count(words) if word in known), *offered]))

    letters = scheme.letters(dict.fromkeys([*alphabet, *_ALWAYS]))
    spare = [token for each in offered for token in (scheme.letters(each) if len(each) == 1 else [each])]
    tokenizer = scheme.tokenizer([*letters, *spare]).compile()
    used = Counter(token for text in texts for token in tokenizer.tokenize(text))
    del used[UNKNOWN], used[PAD]
    has_pieces = scheme.unspaced or any(token.startswith(CONTINUES) for token in offered)
    # Two pretrained pieces describe a word better than a new token would. A word of three or more gets its own.
    gaps = [word for word in recurring if len(tokenizer.tokenize(word)) > (2 if has_pieces else 1)]
    affixes = [] if has_pieces else _common_affixes(counts)
    grown = Counter({word: words[word] for word in gaps})
    return list(dict.fromkeys([*letters, *_by_count(used | grown), *affixes[: len(words) // 4], *spare]))


def _usable(pretrained: Iterable[str], scheme: Scheme, scripts: set[str]) -> Iterator[str]:
    """The pretrained tokens that this scheme can produce, in the scripts that the training texts use."""
    for token in pretrained:
        text = token.removeprefix(CONTINUES) or token
        if scheme.can_produce(text) and all(_script(character) in scripts or character.isascii() for character in text):
            if text == token or len(text) == 1 or scheme.unspaced:
                yield text
            elif scheme.kind == "subword":
                yield token


@cache
def _script(character: str) -> str:
    """Unicode's names start with the script: LATIN, CJK, THAI. Symbols and digits are taken as one script."""
    return unicodedata.name(character, "?").split()[0] if unicodedata.category(character)[0] in "LM" else ""


def _is_code(word: str) -> bool:
    return len(word) > (_MAX_LENGTH_WITH_DIGITS if any(map(str.isdigit, word)) else _MAX_WORD_LENGTH)


def _common_affixes(counts: WordCounts) -> list[str]:
    """Beginnings and endings that are shared by several words, from several texts."""
    texts: dict[str, set[int]] = defaultdict(set)
    for word in counts.occurrences:
        for length in () if _is_code(word) else range(2, min(len(word) - 1, _MAX_AFFIX_LENGTH) + 1):
            for affix in (word[:length], CONTINUES + word[-length:]):
                texts[affix].add(counts.first_text[word])
    return _by_count(Counter({affix: len(each) for affix, each in texts.items() if len(each) >= _MIN_TEXTS}))


def _by_count(counts: Counter[str]) -> list[str]:
    return [item for item, _ in counts.most_common()]
