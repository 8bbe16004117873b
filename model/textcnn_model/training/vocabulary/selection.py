"""Which tokens a model gets. Each costs a row of the lookup tables, so the most useful come first."""

import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from textcnn_model.training.vocabulary.tokenizer import CONTINUES, UNKNOWN, Scheme

_ALWAYS = string.ascii_lowercase + string.digits + string.punctuation
_LONGEST_WORD = 40
_LONGEST_AFFIX = 5


def select_tokens(scheme: Scheme, texts: Sequence[str], words: Counter[str], pretrained: Iterable[str]) -> list[str]:
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    alphabet = _by_count(characters)
    if scheme.kind == "char":
        return [" ", *alphabet] if any(len(text.split()) > 1 for text in texts) else alphabet

    offered = list(dict.fromkeys(_usable(pretrained, scheme, {_script(each) for each in alphabet})))
    recurring = [word for word in _by_count(words, least=2) if len(word) <= _LONGEST_WORD]
    if scheme.kind == "word":
        # Words seen once are left unknown, so that the unknown token gets trained.
        known = set(offered).union(recurring)
        return list(dict.fromkeys([*(word for word in _by_count(words) if word in known), *offered]))

    letters = scheme.letters(dict.fromkeys([*alphabet, *_ALWAYS]))
    spare = [token for each in offered for token in (scheme.letters(each) if len(each) == 1 else [each])]
    tokenizer = scheme.tokenizer([*letters, *spare]).compile()
    used = Counter(token for text in texts for token in tokenizer.tokenize(text))
    del used[UNKNOWN]
    has_pieces = scheme.unspaced or any(token.startswith(CONTINUES) for token in offered)
    # A pretrained stem and ending say more about a word than a few examples can. Three pieces no longer do.
    gaps = [word for word in recurring if len(tokenizer.tokenize(word)) > (2 if has_pieces else 1)]
    affixes = [] if has_pieces else _by_count(Counter(affix for word in words for affix in _affixes(word)), least=3)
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


def _affixes(word: str) -> list[str]:
    lengths = range(2, min(len(word) - 1, _LONGEST_AFFIX) + 1)
    return [affix for length in lengths for affix in (word[:length], CONTINUES + word[-length:])]


def _by_count(counts: Counter[str], least: int = 1) -> list[str]:
    return [item for item, count in counts.most_common() if count >= least]
