"""A logit's terms, as phrases of the text that was sent."""

from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import InvalidInputError
from textcnn_model.explanation.spans import Span, token_spans
from textcnn_model.explanation.terms import AdditiveNetwork, Terms
from textcnn_model.prediction import Explanation, Phrase
from textcnn_model.runtime.buckets import CallSize, LengthBucketer
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.runtime.tokenizer import TextTokenizer

MAX_CHARACTERS = 100_000
_DECIMALS = 6
_CALL_SIZE = CallSize(tokens=2048, pads=256)
_NO_SPAN = (MAX_CHARACTERS, 0)  # Of pads and special tokens. It changes neither the first start nor the last end.
_PLACES = MAX_CHARACTERS + 1


class Explainer:
    def __init__(self, bundle: Bundle, tokenizer: TextTokenizer) -> None:
        self._network = AdditiveNetwork(bundle)
        self._tokenizer = tokenizer
        self._labels = bundle.config.labels
        self._rules = bundle.config.text_rules
        self._bucketer = LengthBucketer(self._rules.padding, size=_CALL_SIZE)

    def explain(self, texts: list[str], token_ids: TokenBatch, columns: list[int]) -> list[Explanation]:
        """For each text, the logit in its column."""
        if (longest := max(map(len, texts), default=0)) > MAX_CHARACTERS:
            raise InvalidInputError(f"a text has {longest:,} characters, and `explain` takes {MAX_CHARACTERS:,}")
        explanations: dict[int, Explanation] = {}
        for in_call, padded in self._bucketer.calls(token_ids):
            rows = in_call.tolist()
            own_texts, own_columns = [texts[row] for row in rows], np.array([columns[row] for row in rows])
            spans = (self._spans(texts[row], token_ids[row].tolist(), padded.shape[1]) for row in rows)
            edges = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), np.int64).reshape(len(rows), -1, 2)
            terms = self._network.terms(padded, own_columns)
            explanations.update(zip(rows, self._explanations(own_texts, own_columns, terms, edges), strict=True))
        return [explanations[row] for row in range(len(texts))]

    def _explanations(
        self, texts: list[str], columns: NDArray[np.int64], terms: list[Terms], edges: NDArray[np.int64]
    ) -> list[Explanation]:
        """`edges` is [texts, positions, 2]: where each token starts and ends. Windows with one span are one phrase."""
        weights = np.concatenate([each.weights for each in terms], axis=1)
        starts = np.concatenate([edges[:, each.positions, 0].min(axis=1) for each in terms], axis=1)
        ends = np.concatenate([edges[:, each.positions, 1].max(axis=1) for each in terms], axis=1)
        bias, in_text = self._network.bias[columns], starts < ends
        totals = np.stack([bias + weights.sum(axis=1), bias, weights.sum(axis=1, where=~in_text)], axis=1)

        won = in_text & (weights != 0)
        keys, phrase_of = np.unique(
            ((np.arange(len(texts))[:, None] * _PLACES + starts) * _PLACES + ends)[won], False, True
        )
        sums = np.bincount(phrase_of, weights[won])
        strongest_first = np.lexsort((-np.abs(sums), keys // _PLACES**2))
        rows, starts, ends = np.unravel_index(keys[strongest_first], (len(texts), _PLACES, _PLACES))
        firsts, lasts = starts.tolist(), ends.tolist()
        words = [texts[row][start:end] for row, start, end in zip(rows.tolist(), firsts, lasts, strict=True)]
        phrases = map(Phrase, words, firsts, lasts, sums[strongest_first].round(_DECIMALS).tolist())
        each_text = zip(
            columns.tolist(), totals.round(_DECIMALS).tolist(), np.bincount(rows, minlength=len(texts)), strict=True
        )
        return [
            Explanation(self._labels[column], logit, bias, padding, list(islice(phrases, count)))
            for column, (logit, bias, padding), count in each_text
        ]

    def _spans(self, text: str, served: list[int], width: int) -> list[Span]:
        """One for each position in the padded text, and a last for a convolution's own padding."""
        rules, count = self._rules, len(served) - self._tokenizer.empty_length
        is_whole = count == len(served) < rules.max_tokens
        [every_id] = [served] if is_whole else self._tokenizer.bare_ids([text])
        first = 0 if rules.truncation_side == "right" else len(every_id) - count
        kept = slice(first, first + count)
        before = (
            0 if is_whole else next(at for at in range(len(served) + 1) if served[at : at + count] == every_id[kept])
        )
        before += width - len(served) if rules.padding.side == "left" else 0
        spans = token_spans(text, every_id, self._tokenizer)[kept]
        return [_NO_SPAN] * before + spans + [_NO_SPAN] * (width + 1 - before - count)
