"""Where in a text each token came from.

The tokenizer gives no offsets, and may fold, drop or expand characters. So the text is cut in two at a place where
both halves still give the same tokens as the whole, and each half again, down to single words or characters.
"""

import re
from collections.abc import Callable, Iterator, Sequence

Span = tuple[int, int]
Encode = Callable[[Sequence[str]], list[list[int]]]

_SPACE = re.compile(r"\s+")
_MOST_CUTS_TO_TRY = 12
_LONGEST_WORD_TO_DIVIDE = 200


def token_spans(text: str, token_ids: list[int], encode: Encode) -> list[Span]:
    """`token_ids` must be those of the whole text."""

    def spans_in(start: int, end: int, ids: list[int]) -> list[Span]:
        if not ids:
            return []
        for cut in _cuts(text, start, end, inside_words=len(ids) > 1):
            left, right = encode([text[start:cut], text[cut:end]])
            if left + right == ids:
                return spans_in(start, cut, left) + spans_in(cut, end, right)
        if len(ids) == end - start:
            return [(place, place + 1) for place in range(start, end)]
        return _pieces(text, start, end, ids, encode)

    return spans_in(0, len(text), token_ids)


def _cuts(text: str, start: int, end: int, inside_words: bool) -> Iterator[int]:
    """Places near the middle: the edges of a run of spaces, then any others."""
    middle = (start + end) // 2
    if space := _SPACE.search(text, middle, end) or _SPACE.search(text, start, middle):
        # A space far from the middle would shave off a word at a time.
        near = end - start <= _LONGEST_WORD_TO_DIVIDE or abs(space.start() - middle) < (end - start) / 3
        yield from (cut for cut in space.span() if near and start < cut < end)
    if inside_words:
        around = range(max(start + 1, middle - _MOST_CUTS_TO_TRY), min(end, middle + _MOST_CUTS_TO_TRY))
        yield from sorted(around, key=lambda cut: abs(cut - middle))


def _pieces(text: str, start: int, end: int, ids: list[int], encode: Encode) -> list[Span]:
    """A word's later pieces are other tokens when they stand alone, so only its beginnings can be compared."""
    cuts = range(start + 1, end) if len(ids) > 1 and end - start <= _LONGEST_WORD_TO_DIVIDE else range(0)
    beginnings = encode([text[start:cut] for cut in cuts])
    end_after = {len(found): cut for cut, found in zip(cuts, beginnings, strict=True) if found == ids[: len(found)]}
    end_after[len(ids)] = end
    spans: list[Span] = []
    for count in sorted(end_after):
        spans += [(start, end_after[count])] * (count - len(spans))  # One character can give several tokens.
        start = end_after[count]
    return spans
