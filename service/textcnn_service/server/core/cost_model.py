"""How many texts fit in a batch. Models differ in speed a hundredfold, so each one is timed as it runs."""

from collections.abc import Iterator
from time import perf_counter
from typing import Self

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_model.runtime.buckets import cost_of

_SECONDS_PER_BATCH = 0.03  # A batch blocks the event loop. At half this, bulk throughput falls by a tenth.
_TRIAL = ["a short text, of about the length that most of them have, to time the model on"] * 8
_MAX_COST_PER_BATCH = 128_000
_HIDDEN_PROBABILITIES_PER_COST = 8  # Probabilities that `top_k` leaves out still take memory.
_EXPLAIN_FACTOR = 20  # An int8 model takes about 6 times as long to explain, and a float32 one up to 30.
_DECAY = 0.9


class CostModel:
    """A character costs 1, and so does a probability in the reply."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._cost, self._seconds = 0.0, 0.0
        self.cost_per_batch = 0

    @classmethod
    def of(cls, classifier: BatchClassifier) -> Self:
        classifier.run(_TRIAL)  # The first run is slower.
        model, started = cls(len(classifier.labels)), perf_counter()
        Results(classifier.run(_TRIAL), Options()).json()
        model.learn(model.cost_of(_TRIAL, Options()), perf_counter() - started)
        return model

    def cost_of(self, texts: list[str], options: Options) -> int:
        shown = min(options.top_k, self._classes) if options.top_k else self._classes
        cost = cost_of(texts) + len(texts) * (shown + (self._classes - shown) // _HIDDEN_PROBABILITIES_PER_COST)
        return _EXPLAIN_FACTOR * cost if options.explain else cost

    def learn(self, cost: int, seconds: float) -> None:
        # Most of a very long text is never read, and must not make the model look fast.
        self._cost = _DECAY * self._cost + min(cost, _MAX_COST_PER_BATCH)
        self._seconds = _DECAY * self._seconds + seconds
        self.cost_per_batch = min(int(_SECONDS_PER_BATCH * self._cost / self._seconds), _MAX_COST_PER_BATCH)

    def slices(self, texts: list[str], options: Options) -> Iterator[list[str]]:
        """Consecutive slices that each fill about one batch. There is always at least one."""
        per_text = self.cost_of([""], options)
        per_character = self.cost_of([" "], options) - per_text
        start = cost = 0
        for end, text in enumerate(texts):
            if cost >= self.cost_per_batch and end > start:
                yield texts[start:end]
                start, cost = end, 0
            cost += per_text + per_character * len(text)
        yield texts[start:]
