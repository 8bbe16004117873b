"""Typos, greetings and signatures, added to training texts so that real ones do not mislead the model."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from textcnn_model.data.example import Example
from textcnn_model.training.vocabulary.tokenizer import fold, is_unspaced

_TYPO_SHARE, _BOILERPLATE_SHARE = 0.4, 0.25
_MAX_CHARACTERS = 500  # A longer text has enough other clues.
_MAX_WORDS_AROUND = (4, 12)  # Before a text, and after it.
_WORD = re.compile(r"[^\W\d_]{4,}")
_BOILERPLATE = """
    hi hello hey dear good morning afternoon evening greetings sir madam team all there everyone support
    thanks thank you many much advance best kind warm regards wishes sincerely yours faithfully cheers take care
    sent from my phone mobile email tel fax office manager director assistant senior head department sales customer
    ltd inc company group services street road avenue suite mr mrs ms dr
    anna maria sarah emma laura julia david james peter michael daniel ali chen kumar smith jones brown garcia müller
    hallo guten tag danke viele grüße bonjour merci cordialement hola gracias saludos ciao grazie olá obrigado
    здравствуйте спасибо уважением 你好 您好 谢谢 こんにちは 감사합니다
    , , , , , , , , . . . ! ! - -- | : ( ) + @ 1 20 44 555 0100 7946
""".split()  # noqa: SIM905


class Noise:
    def __init__(self, examples: Sequence[Example], tokens: Sequence[str]) -> None:
        # A word that is not a token would be spelled out, and its letters would drown a short text.
        usable = set(tokens) - _clues(examples)
        self._boilerplate = [word for word in _BOILERPLATE if fold(word) in usable]

    def __call__(self, text: str, draw: random.Random) -> str:
        if len(text) > _MAX_CHARACTERS:
            return text
        if draw.random() < _TYPO_SHARE and (words := list(_WORD.finditer(text))):
            text = _with_typo(text, draw.choice(words), draw)
        if draw.random() < _BOILERPLATE_SHARE and self._boilerplate:
            before, after = (draw.choices(self._boilerplate, k=draw.randint(0, most)) for most in _MAX_WORDS_AROUND)
            text = " ".join([*before, text, *after])
        return text


def _with_typo(text: str, word: re.Match[str], draw: random.Random) -> str:
    at = draw.randrange(word.start(), word.end() - 1)
    first, second, other = text[at], text[at + 1], draw.choice("".join(_WORD.findall(text)))
    typed = draw.choice([first, second, other + second, second + first, first + other, first + other + second])
    return text[:at] + typed + text[at + 2 :]


def _clues(examples: Sequence[Example]) -> set[str]:
    """Words that mark a label, as "thanks" may. They are in a fifth of its texts, and are much rarer elsewhere."""
    wanted, sizes = set(map(fold, _BOILERPLATE)), Counter(label for example in examples for label in example.labels)
    unspaced = [word for word in wanted if is_unspaced(word[0])]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        text = fold(example.text[:_MAX_CHARACTERS])
        for word in wanted.intersection([*re.findall(r"\w+|\S", text), *(each for each in unspaced if each in text)]):
            counts[word].update(example.labels)
    return {
        word
        for word, by_label in counts.items()
        for label, count in by_label.items()
        if count >= 3
        and count / sizes[label] >= max(0.2, 5 * (by_label.total() - count) / (sizes.total() - sizes[label]))
    }
