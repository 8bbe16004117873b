"""Build a tokenizer that fits the training texts."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

PAD, UNKNOWN = "[PAD]", "[UNK]"  # Plain entries, not special tokens: typed in a text, they are just text.
_CONTINUES = "##"
# Scripts written without spaces, and emoji, go one character at a time. BERT's rules do that for Chinese.
_STANDS_ALONE = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}\p{Sk}\p{Sc}\x{FE0F}]"
_LONGEST_WORD = 100
_LONGEST_AFFIX = 5


def learn_tokenizer(texts: Sequence[str], size: int) -> Tokenizer:
    """Every character, then the words that recur, then the beginnings and endings that rarer words share."""
    words = count_words(texts)
    characters = Counter(piece for word in words for piece in _spelled(word))
    affixes = Counter(affix for word in words for affix in _affixes(word))
    pieces = [
        *(piece for piece, _ in characters.most_common()),
        *(word for word, count in words.most_common() if count >= 2 and len(word) <= _LONGEST_WORD),
        *(affix for affix, count in affixes.most_common() if count >= 3),
    ]
    return word_pieces(list(dict.fromkeys(pieces))[: size - 2])


def word_pieces(pieces: Iterable[str]) -> Tokenizer:
    tokens = dict.fromkeys([PAD, UNKNOWN, *pieces])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=UNKNOWN))
    # Accents stay: stripping them also strips the vowels from Hindi and Thai.
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.BertNormalizer(strip_accents=False)])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(_STANDS_ALONE)), pre_tokenizers.BertPreTokenizer()]
    )
    return tokenizer


def count_words(texts: Sequence[str]) -> Counter[str]:
    """Words as the tokenizer sees them. It will not show them, so it spells them out, and we join them up."""
    chunks = Counter(chunk for text in texts for chunk in text.split())
    alphabet = sorted({letter for chunk in chunks for letter in unicodedata.normalize("NFKC", chunk).lower()})
    speller = word_pieces([*alphabet, *(_CONTINUES + letter for letter in alphabet)]).compile()
    words: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word in " ".join(speller.tokenize(chunk)).replace(f" {_CONTINUES}", "").split():
            words[word] += count
    del words[UNKNOWN]
    return words


def _spelled(word: str) -> list[str]:
    return [word[0], *(_CONTINUES + letter for letter in word[1:])]


def _affixes(word: str) -> list[str]:
    lengths = range(2, min(len(word) - 1, _LONGEST_AFFIX) + 1)
    return [affix for length in lengths for affix in (word[:length], _CONTINUES + word[-length:])]
