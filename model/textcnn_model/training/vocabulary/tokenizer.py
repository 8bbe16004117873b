"""Our one family of tokenizers. Any pretrained vocabulary is translated into it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from textcnn_model.architecture.network_file import TokenizerKind
from textcnn_model.bundle.config import SEPARATOR

PAD, UNKNOWN = SEPARATOR, "[UNK]"  # Plain entries, not special tokens: "[UNK]" typed in a text is just text.
PAD_ID = 0
CONTINUES = "##"

# Thai and Lao, Myanmar, Khmer, kana, and Chinese: scripts written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_SYMBOLS = r"\p{S}\x{FE0F}\x00"  # Emoji and the pad among them.
_OTHER_SPACES = r"[\t-\r\x1c-\x1f\x85\x{1680}\x{2028}\x{2029}]"  # NFKC has made the rest plain already.
_INVISIBLE = r"\x01-\x1f\x7f-\x9f\p{Cf}\p{Co}\x{FFFD}"
# Applied after lower-casing. A text and its capitals must come out alike, and Greek capitals have no accents.
_FOLDS = {
    **{"[‘’]": "'", "[“”]": '"'},
    **{"ß": "ss", "ı": "i", "i\u0307": "i", "ς": "σ"},
    **{"ά": "α", "έ": "ε", "ή": "η", "[ίϊΐ]\u0301?": "ι", "ό": "ο", "[ύϋΰ]\u0301?": "υ", "ώ": "ω"},
}


@dataclass(frozen=True)
class Scheme:
    """How texts are cut up.

    With `unspaced`, pieces are matched inside runs of Chinese, Thai and the like, and a piece is the same token
    wherever in a word it stands. Otherwise those scripts go a character at a time.
    """

    kind: TokenizerKind = "subword"
    unspaced: bool = False
    ignored: tuple[str, ...] = ()  # Patterns that are read as spaces.

    @property
    def prefix(self) -> str:
        """What marks a token that continues a word."""
        return CONTINUES if self.kind == "subword" and not self.unspaced else ""

    def letters(self, characters: Iterable[str]) -> list[str]:
        """The tokens that spell any word made of these characters."""
        alone = list(characters)
        return [*alone, *(self.prefix + character for character in alone if _joins_words(character))]

    def can_produce(self, text: str) -> bool:
        """Whether a text could come out as one token, rather than always being cut."""
        if len(text) == 1:
            return unicodedata.category(text)[0] not in "CZ"
        return bool(text) and all(_joins_words(each) or (self.unspaced and is_unspaced(each)) for each in text)

    def tokenizer(self, tokens: Iterable[str]) -> Tokenizer:
        vocabulary = {token: index for index, token in enumerate(dict.fromkeys([PAD, UNKNOWN, *tokens]))}
        letters = set("".join(vocabulary))
        # Other accents stay: stripping them would also strip the vowels from Hindi and Thai.
        # Each step is a pass over the text, so a fold is left out if the letters that it gives are unknown anyway.
        tidying = [
            normalizers.NFKC(),
            normalizers.Replace(Regex("|".join([*self.ignored, _OTHER_SPACES])), " "),
            normalizers.Replace(Regex(f"[{_INVISIBLE}]" if is_joinable(self.kind) else rf"[\x00{_INVISIBLE}]"), ""),
            normalizers.Lowercase(),
            *(normalizers.Replace(Regex(each), plain) for each, plain in _FOLDS.items() if plain[0] in letters),
        ]
        alone = _SYMBOLS if self.unspaced else _SYMBOLS + _UNSPACED
        if self.kind == "subword":
            tokenizer = Tokenizer(models.WordPiece(vocabulary, continuing_subword_prefix=self.prefix))
            # WordPiece gives up on a whole word over one letter that it lacks, so such a letter stands alone too.
            known = "".join(rf"\x{{{ord(token):X}}}" for token in vocabulary if len(token) == 1)
            alone += rf"[^\s{known}]"
        else:
            tokenizer = Tokenizer(models.WordLevel(vocabulary, UNKNOWN))
        if self.kind == "char":
            tokenizer.normalizer = normalizers.Sequence([*tidying, normalizers.Strip()])
            tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(1)
        else:
            tokenizer.normalizer = normalizers.Sequence(tidying)
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
                [pre_tokenizers.Split(Regex(f"[{alone}]")), pre_tokenizers.BertPreTokenizer()]
            )
        return tokenizer


def is_joinable(kind: TokenizerKind) -> bool:
    """Single characters are not, as the spaces at each text's ends must be stripped."""
    return kind != "char"


class WordCounts(NamedTuple):
    occurrences: Counter[str]
    texts: Counter[str]  # How many different texts have each word.
    first_text: dict[str, int]  # The first of those.


def count_words(texts: Sequence[str]) -> WordCounts:
    """The library does not expose its word splitting, so a tokenizer of single letters finds where words begin."""
    chunks = Counter(chunk for text in texts for chunk in text.split())
    alphabet = sorted({"'", '"'}.union(*map(fold, chunks)) - {" "})
    scheme = Scheme()
    speller = scheme.tokenizer(scheme.letters(alphabet)).compile()
    spelled = {chunk: " ".join(speller.tokenize(chunk.replace(PAD, ""))) for chunk in chunks}
    words_in = {key: each.replace(f" {CONTINUES}", "").replace(UNKNOWN, "").split() for key, each in spelled.items()}
    counts, seen = WordCounts(Counter(), Counter(), {}), set()
    for chunk, count in chunks.items():
        for word in words_in[chunk]:
            counts.occurrences[word] += count
    for number, text in enumerate(texts):
        words = tuple(word for chunk in text.split() for word in words_in[chunk])
        if words not in seen:
            seen.add(words)
            for word in set(words):
                counts.texts[word] += 1
                counts.first_text.setdefault(word, number)
    return counts


def fold(text: str) -> str:
    """Close to what a tokenizer does to a text before it cuts it up."""
    text = "".join(map(str.lower, unicodedata.normalize("NFKC", text)))
    for pattern, plain in () if text.isascii() else _FOLDS.items():
        text = re.sub(pattern, plain, text)
    return text


@cache
def is_unspaced(character: str) -> bool:
    return re.match(f"[{_UNSPACED}]", character) is not None


@cache
def _joins_words(character: str) -> bool:
    return unicodedata.category(character)[0] not in "CPSZ" and not is_unspaced(character)
