"""A logit's terms, as phrases of the text that was sent."""

from collections import defaultdict

from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import InvalidInputError
from textcnn_model.explanation.spans import Span, token_spans
from textcnn_model.explanation.terms import Terms
from textcnn_model.prediction import Explanation, Phrase
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.tokenizer import TextTokenizer, TokenIds

MAX_CHARACTERS = 100_000
_DECIMALS = 6


class Explainer:
    def __init__(self, bundle: Bundle, tokenizer: TextTokenizer) -> None:
        self._terms = Terms(bundle)
        self._tokenizer = tokenizer
        self._labels = bundle.config.labels
        self._rules = bundle.config.text_rules

    def explain(self, text: str, token_ids: TokenIds, column: int) -> Explanation:
        if len(text) > MAX_CHARACTERS:
            raise InvalidInputError(f"a text has {len(text):,} characters, and `explain` takes {MAX_CHARACTERS:,}")
        [padded] = LengthBucketer(self._rules.padding).pad([token_ids])
        spans = self._spans(text, token_ids.tolist(), len(padded))
        weights: dict[Span | None, float] = defaultdict(float)
        for positions, weight in self._terms.of(padded, column):
            covered = [spans[position] for position in positions if position in spans]
            weights[(min(covered)[0], max(covered)[1]) if covered else None] += weight
        bias = self._terms.bias[column]
        logit, padding = bias + sum(weights.values()), weights.pop(None, 0.0)
        strongest_first = sorted(weights.items(), key=lambda item: -abs(item[1]))
        phrases = [Phrase(text[slice(*span)], *span, round(each, _DECIMALS)) for span, each in strongest_first if span]
        return Explanation(
            self._labels[column], round(logit, _DECIMALS), round(bias, _DECIMALS), round(padding, _DECIMALS), phrases
        )

    def _spans(self, text: str, served: list[int], length: int) -> dict[int, Span]:
        """By position in the padded text. Pads and special tokens have none."""
        [every_id] = self._tokenizer.bare_ids([text])
        count = len(served) - self._tokenizer.empty_length
        first = 0 if self._rules.truncation_side == "right" else len(every_id) - count
        kept = slice(first, first + count)
        specials = next(at for at in range(len(served) + 1) if served[at : at + count] == every_id[kept])
        pads = length - len(served) if self._rules.padding.side == "left" else 0
        return dict(enumerate(token_spans(text, every_id, self._tokenizer.bare_ids)[kept], start=pads + specials))
