"""How much work fits in a batch. Models differ a hundredfold, so each one's speed is learned as it runs."""

from collections.abc import Iterator

from textcnn_model.batching import work_of

_SECONDS_PER_BATCH = 0.015  # What the event loop can spare.
_FIRST_WORK_PER_BATCH = 1_000
_MOST_WORK_PER_BATCH = 64_000
_WORK_PER_PROBABILITY = 1
_COST_OF_EXPLAINING = 50
_MEMORY = 0.9


class Pace:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._work, self._seconds = 0.0, 0.0
        self.work_per_batch = _FIRST_WORK_PER_BATCH

    def work_of(self, texts: list[str], top_k: int | None) -> int:
        return work_of(texts) + _WORK_PER_PROBABILITY * len(texts) * min(top_k or self._classes, self._classes)

    def learn(self, work: int, seconds: float) -> None:
        # A text far past the model's limit is mostly skipped, and must not make the model look fast.
        self._work = _MEMORY * self._work + min(work, _MOST_WORK_PER_BATCH)
        self._seconds = _MEMORY * self._seconds + seconds
        self.work_per_batch = min(int(_SECONDS_PER_BATCH * self._work / self._seconds), _MOST_WORK_PER_BATCH)

    def slices(self, texts: list[str], top_k: int | None, explain: bool) -> Iterator[list[str]]:
        """Runs of about a batch each."""
        start, work = 0, 0
        per_text, scale = self.work_of([""], top_k), _COST_OF_EXPLAINING if explain else 1
        for end, text in enumerate(texts, start=1):
            work += scale * (len(text) + per_text)
            if work >= self.work_per_batch or end == len(texts):
                yield texts[start:end]
                start, work = end, 0
