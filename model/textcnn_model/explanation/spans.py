"""Where in a text each token came from.

The tokenizer gives no offsets. Usually its tokens spell the text out. But it may fold, drop or expand characters, and
then the text is cut in two at a place where both halves still give the same tokens as the whole, and each half again.
"""

import re
from collections.abc import Callable, Sequence
from itertools import chain

from textcnn_model.runtime.tokenizer import TextTokenizer

Span = tuple[int, int]
Encode = Callable[[Sequence[str]], list[list[int]]]

_WORD = re.compile(r"\S+")
_SPACE = re.compile(r"\s+")
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_MAX_CUTS_TO_TRY = 12
_MAX_WORD_TO_DIVIDE = 200


def token_spans(text: str, token_ids: list[int], tokenizer: TextTokenizer) -> list[Span]:
    """`token_ids` must be those of the whole text."""
    if spans := _spelled_out(text, 0, tokenizer.spellings(token_ids)):
        return spans
    encode = tokenizer.bare_ids

    def spans_in(start: int, end: int, ids: list[int]) -> list[Span]:
        if not ids:
            return []
        if spans := _spelled_out(text[start:end], start, tokenizer.spellings(ids)):
            return spans
        for cut in _cuts(text, start, end, inside_words=len(ids) > 1):
            left, right = encode([text[start:cut], text[cut:end]])
            if left + right == ids:
                return spans_in(start, cut, left) + spans_in(cut, end, right)
        if len(ids) == end - start and " " in text[start:end]:  # Characters, which cannot be cut beside a space.
            return [(place, place + 1) for place in range(start, end)]
        return _pieces(text, start, end, ids, encode)

    # Most tokenizers read each word by itself, and one call shows whether this one has.
    words = list(_WORD.finditer(text))
    by_word = encode([word[0] for word in words])
    if list(chain.from_iterable(by_word)) != token_ids:
        return spans_in(0, len(text), token_ids)
    pairs = zip((word.span() for word in words), by_word, strict=True)
    return [each for span, ids in pairs for each in ([span] if len(ids) == 1 else spans_in(*span, ids))]


def _spelled_out(text: str, offset: int, spellings: list[str]) -> list[Span]:
    """Empty unless the tokens are exactly the text, apart from its case and its spaces."""
    lowered, spans, end = text.lower(), [], 0
    if len(lowered) != len(text) or "".join(spellings) != "".join(lowered.split()):
        return []
    for spelling in spellings:
        if (start := lowered.find(spelling, end)) < 0:
            return []
        spans.append((offset + start, offset + (end := start + len(spelling))))
    return spans


def _cuts(text: str, start: int, end: int, inside_words: bool) -> list[int]:
    """The edges of the runs of spaces on either side of the middle, then other places near it."""
    middle = (start + end) // 2
    after, before = _SPACE.search(text, middle, end), _LAST_SPACE.match(text, start, middle)
    edges = [*(after.span() if after else ()), *((before.end() - 1, before.end()) if before else ())]
    around = range(middle - _MAX_CUTS_TO_TRY, middle + _MAX_CUTS_TO_TRY) if inside_words else ()
    # Halving comes first in a long text, where cutting at far spaces would shave off a word at a time.
    cuts = sorted(edges, key=lambda cut: abs(cut - middle)), sorted(around, key=lambda cut: abs(cut - middle))
    far = end - start > _MAX_WORD_TO_DIVIDE and all(abs(cut - middle) > (end - start) / 3 for cut in edges)
    return [cut for cut in (cuts[1] + cuts[0] if far else cuts[0] + cuts[1]) if start < cut < end]


def _pieces(text: str, start: int, end: int, ids: list[int], encode: Encode) -> list[Span]:
    """A word's later pieces are other tokens when they stand alone, so only its beginnings can be compared."""
    cuts = range(start + 1, end) if len(ids) > 1 and end - start <= _MAX_WORD_TO_DIVIDE else range(0)
    beginnings = encode([text[start:cut] for cut in cuts])
    end_after = {len(found): cut for cut, found in zip(cuts, beginnings, strict=True) if found == ids[: len(found)]}
    end_after[len(ids)] = end
    spans: list[Span] = []
    for count in sorted(end_after):
        spans += [(start, end_after[count])] * (count - len(spans))  # One character can give several tokens.
        start = end_after[count]
    return spans
