"""Test texts as people really send them. Training's own noise has none of these names or job titles."""

import random
import string
from collections.abc import Callable

_LINKS = ("https://help.northwind.example/articles/4821?ref=mail", "www.example.org/p/Xk29", "http://t.example/9fZq")
_PAGES = ('<div class="msg"><p>{}</p><br/></div>', '<html><body><span style="color:#333">{}&nbsp;</span></body></html>')
_LETTERS = (
    "Hello Priscilla,\n{}\nYours truly,\nOliver Whitfield\nProcurement Analyst, Contoso",
    "{}\n\nThanks so much,\nNadia\nGet Outlook for Android",
    "Dear colleagues, {}\nWith gratitude, Hiroshi Tanaka | Logistics | 0117 496 0321",
)


def _typo(text: str, draw: random.Random) -> str:
    words = text.split()
    if not (long_enough := [index for index, word in enumerate(words) if len(word) > 3 and word.isalpha()]):
        return text
    word = words[index := draw.choice(long_enough)]
    at, letter = draw.randrange(len(word) - 1), draw.choice(string.ascii_lowercase)
    first, second = word[at], word[at + 1]
    words[index] = (
        word[:at] + draw.choice([second, second + first, letter + second, first * 2 + second]) + word[at + 2 :]
    )
    return " ".join(words)


KINDS: dict[str, Callable[[str, random.Random], str]] = {
    "Typo": _typo,
    "Link": lambda text, draw: f"{text} {draw.choice(_LINKS)}",
    "HTML": lambda text, draw: draw.choice(_PAGES).format(text),
    "Signature": lambda text, draw: draw.choice(_LETTERS).format(text),
}
