"""How much work fits in a batch. Models differ a hundredfold, so each one's speed is learned as it runs."""

from collections.abc import Iterator
from time import perf_counter
from typing import Self

from textcnn_model.batching import work_of
from textcnn_model.classifier import Classifier

_SECONDS_PER_BATCH = 0.03  # What the event loop can spare. Half as much costs a tenth of the rate in bulk.
_TRIAL = ["a short text, of about the length that most of them have, to time the model on"] * 8
_MAX_WORK_PER_BATCH = 128_000
_WORK_PER_PROBABILITY = 1
_COST_OF_EXPLAINING = 50
_BATCHES_IN_A_BRIEF_JOB = 2
_MEMORY = 0.9


class CostModel:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._work, self._seconds = 0.0, 0.0
        self.work_per_batch = 0

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        classifier.predict(_TRIAL)  # The first run is slower.
        pace, started = cls(len(classifier.labels)), perf_counter()
        classifier.predict(_TRIAL)
        pace.learn(pace.work_of(_TRIAL, None), perf_counter() - started)
        return pace

    def work_of(self, texts: list[str], top_k: int | None) -> int:
        return work_of(texts) + _WORK_PER_PROBABILITY * len(texts) * min(top_k or self._classes, self._classes)

    def learn(self, work: int, seconds: float) -> None:
        # A text far past the model's limit is mostly skipped, and must not make the model look fast.
        self._work = _MEMORY * self._work + min(work, _MAX_WORK_PER_BATCH)
        self._seconds = _MEMORY * self._seconds + seconds
        self.work_per_batch = min(int(_SECONDS_PER_BATCH * self._work / self._seconds), _MAX_WORK_PER_BATCH)

    def is_brief(self, texts: list[str], work: int, explain: bool) -> bool:
        return len(texts) == 1 or _scale(explain) * work <= _BATCHES_IN_A_BRIEF_JOB * self.work_per_batch

    def slices(self, texts: list[str], top_k: int | None, explain: bool) -> Iterator[list[str]]:
        """Runs of about a batch each."""
        start, work = 0, 0
        per_text, scale = self.work_of([""], top_k), _scale(explain)
        for end, text in enumerate(texts, start=1):
            work += scale * (len(text) + per_text)
            if work >= self.work_per_batch or end == len(texts):
                yield texts[start:end]
                start, work = end, 0


def _scale(explain: bool) -> int:
    return _COST_OF_EXPLAINING if explain else 1
