"""Find out which inputs a graph really takes, by trying them. What it declares is often more than it can do."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_export.importing.settings import ImportOptions
from textcnn_export.importing.tokenizing import Tokenizing
from textcnn_export.importing.wrapping import ForeignGraph
from textcnn_model.errors import ForeignModelError, one_line
from textcnn_model.runtime.session import Session
from textcnn_model.training.recipe import Recipe

_BATCHES = (3, 1, 2, 4, 8, 16, 32, 64, 128)
_ORDINARY_LENGTH = 257  # Enough for a deep stack, and no likely batch size.
_SAMPLE_TEXTS = 32
_SAME = 1e-4


class GraphSignature(NamedTuple):
    time_first: bool
    fixed_batch: int | None
    fixed_length: int | None
    width: int  # Scores for each text.
    shortest: int
    sample: NDArray[np.float32]  # Scores [texts, width] for random texts.


def probe(graph: ForeignGraph, tokenizing: Tokenizing, classes: int, settings: ImportOptions) -> GraphSignature:
    length, max_tokens = settings.length, settings.max_tokens or Recipe.max_tokens
    highest_id = max(tokenizing.size - 1, settings.unk_token if isinstance(settings.unk_token, int) else 0)
    attempts = [_Attempt(graph, tokenizing, highest_id, classes, time_first) for time_first in (False, True)]
    for batch in _BATCHES:
        for attempt in attempts:
            size = attempt.declared_batch or batch
            tokens = attempt.declared_length or length or min(_ORDINARY_LENGTH, max_tokens)
            if attempt.scores(attempt.random_ids(size, tokens)) is not None:
                return attempt.signature(size, tokens, None if attempt.declared_length or length else max_tokens)
    raise ForeignModelError(
        f"the graph does not give {classes} scores for each text: {attempts[0].first_failure}; "
        "check --labels, --vocab and any ids, and give --length if it was exported at one length"
    )


class _Attempt:
    def __init__(
        self, graph: ForeignGraph, tokenizing: Tokenizing, highest_id: int, classes: int, time_first: bool
    ) -> None:
        try:
            self._session = Session(graph.wrapped(tokenizing.pad_id, time_first))
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise ForeignModelError(f"onnxruntime cannot load the graph: {one_line(error)}") from error
        self._time_first = time_first
        self._widths = (classes, 1) if classes == 2 else (classes,)
        self._tokenizing = tokenizing
        self._highest_id = highest_id
        self._random = np.random.default_rng(0)
        self.declared_batch, self.declared_length = graph.sizes[::-1] if time_first else graph.sizes
        self.first_failure = ""

    def random_ids(self, batch: int, length: int) -> NDArray[np.int64]:
        """Among them the highest id, and the pad's, in case the embedding is too small for them."""
        ids = self._random.integers(self._tokenizing.size, size=(batch, length))
        ids[:, -1] = self._tokenizing.pad_id
        ids[:, 0] = self._highest_id
        return ids

    def scores(self, ids: NDArray[np.int64]) -> NDArray[np.float32] | None:
        try:
            scores = self._session.run(ids)
        except Exception as error:
            self.first_failure = self.first_failure or one_line(error)[:300]
            return None
        fits = any(_without_ones(scores.shape) == _without_ones((len(ids), width)) for width in self._widths)
        if fits and (scores.ndim < 2 or len(scores) == len(ids)) and np.isfinite(scores).all():
            return scores.reshape(len(ids), -1)
        self.first_failure = self.first_failure or f"for {len(ids)} texts its output is {list(scores.shape)}"
        return None

    def signature(self, batch: int, length: int, up_to: int | None) -> GraphSignature:
        """It runs at this batch size and length. `up_to` is how long an input may be, unless its length is fixed."""
        ids = self.random_ids(batch, length)
        together, alone = self.scores(ids), None if self.declared_batch else self.scores(ids[:1])
        assert together is not None
        fixed_batch: int | None = batch
        if alone is not None:
            fixed_batch = None if batch > 1 and _agree(alone, together) else 1
        size = fixed_batch or 1
        first, *others = (self.scores(np.vstack([ids[:1], self.random_ids(size - 1, length)])) for _ in range(3))
        if not all(_agree(first, other) for other in others):
            raise ForeignModelError("one text gets different scores each time; export the model after model.eval()")
        shortest = length if up_to is None else self._shortest(size, length, up_to)
        sample = np.vstack(
            [
                each
                for _ in range(_SAMPLE_TEXTS // size + 1)
                if (each := self.scores(self.random_ids(size, length))) is not None
            ]
        )
        return GraphSignature(self._time_first, fixed_batch, self.declared_length, sample.shape[1], shortest, sample)

    def _shortest(self, batch: int, length: int, up_to: int) -> int:
        def runs(tokens: int) -> bool:
            return self.scores(self.random_ids(batch, tokens)) is not None

        shortest = bisect_left(range(length), True, lo=1, key=runs)
        for tokens in (*range(shortest, min(shortest + 8, up_to)), up_to):
            if not runs(tokens):
                raise ForeignModelError(
                    f"the graph runs on {length} tokens but not on {tokens:,}; give its --length, or its --max-tokens"
                )
        return shortest


def _agree(one: NDArray[np.float32] | None, other: NDArray[np.float32] | None) -> bool:
    return one is not None and other is not None and np.allclose(one[0], other[0], rtol=_SAME, atol=_SAME)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
