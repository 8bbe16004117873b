"""A worker's own row of the shared metrics. Only its event loop writes here."""

import hashlib
import math
import os
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import cast

import msgspec

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import CONFIDENCE_EDGES, LENGTH_EDGES
from textcnn_model.results import Output
from textcnn_service.server.routes import ROUTES
from textcnn_service.server.telemetry.shared_metrics import (
    BATCH_SIZES,
    MAX_LABELS,
    REASONS,
    SECONDS,
    TRAFFIC,
    Rows,
    SharedMetrics,
)


class Metrics:
    def __init__(self, shared_metrics: SharedMetrics, row: int, drift_window: float) -> None:
        self._own = own = shared_metrics[row]
        self._requests = dict(zip(ROUTES, map(_cells, own["requests"]), strict=True))
        self._request_seconds = dict(zip(ROUTES, map(_cells, own["request_seconds"]), strict=True))
        self._earlier_cpu_seconds = float(own["cpu_seconds"])
        self._drift_window = drift_window
        self._last_tick = time.monotonic()
        self.models = [ModelMetrics(each) for each in own["models"]]

    def mark_serving(self) -> None:
        self._own["starts"] += self._own["pid"] != os.getpid()
        self._own["pid"] = os.getpid()
        self.tick()

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._requests[route][status] += 1
        _observe(self._request_seconds[route], SECONDS, seconds)

    def record_refusal(self, reason: str) -> None:
        self._own["refusals"][REASONS.index(reason)] += 1

    def tick(self) -> None:
        self._own["cpu_seconds"] = self._earlier_cpu_seconds + time.process_time()
        elapsed, self._last_tick = time.monotonic() - self._last_tick, time.monotonic()
        for model in self.models:
            model.forget(1 - math.exp(-elapsed / self._drift_window))


class ModelMetrics:
    def __init__(self, own: Rows) -> None:
        self._own = own
        self._labels, self._confidence, self._tokens = (_cells(own["traffic"][name]) for name in TRAFFIC.names or ())
        self._batch_size, self._batch, self._queue = (_cells(own[name]) for name in ("batch_size", "batch", "queue"))
        self._tokenize, self._inference = _cells(own["tokenize"]), _cells(own["inference"])
        self._unknown, self._truncated = _cells(own["unknown_tokens"]), _cells(own["truncated"])
        self._abstained, self.queue_depth = _cells(own["abstained"]), _cells(own["queue_depth"])
        self._classifier: BatchClassifier | None = None
        self._columns: dict[str, int] = {}

    def serve(self, classifier: BatchClassifier) -> None:
        """Count for this model from now on. A new version resets the drift window."""
        own, version = self._own, classifier.version.encode()
        label_set = hashlib.sha256(msgspec.json.encode(classifier.labels)).hexdigest()[:16].encode()
        if own["label_set"] != label_set:
            own["traffic"]["labels"][:] = 0
        if own["version"] != version:
            self.forget(1)
        own["version"], own["provider"], own["label_set"] = version, classifier.provider.encode(), label_set
        self._columns = {label: min(column, MAX_LABELS) for column, label in enumerate(classifier.labels)}
        self._classifier = classifier

    def forget(self, share: float) -> None:
        for name in TRAFFIC.names or ():
            self._own["forgotten"][name] += share * (self._own["traffic"][name] - self._own["forgotten"][name])

    def record_wait(self, seconds: float) -> None:
        _observe(self._queue, SECONDS, seconds)

    def record_batch(self, by: BatchClassifier, output: Output, abstentions: int, seconds: float) -> None:
        _observe(self._batch_size, BATCH_SIZES, len(output.texts))
        _observe(self._batch, SECONDS, seconds)
        _observe(self._tokenize, SECONDS, output.tokenize_seconds)
        _observe(self._inference, SECONDS, output.inference_seconds)
        if by is self._classifier:  # A large request may outlast its model.
            self._abstained[0] += abstentions
            self._record_traffic(output)

    def _record_traffic(self, output: Output) -> None:
        """In plain Python, as most batches are a few texts, and a NumPy call costs as much as ten of them."""
        labels, confidence, tokens, columns = self._labels, self._confidence, self._tokens, self._columns
        for label in output.label if output.labels is None else chain.from_iterable(output.labels):
            labels[columns[label]] += 1
        for score in output.score:
            confidence[bisect_right(CONFIDENCE_EDGES, score)] += 1
        for length in output.token_ids.lengths:
            tokens[bisect_right(LENGTH_EDGES, length)] += 1
        confidence[-1] += sum(output.score)
        tokens[-1] += sum(output.token_ids.lengths)
        self._unknown[0] += (output.token_ids.ids == output.config.text_rules.unknown_id).tobytes().count(1)
        self._truncated[0] += sum(output.truncated)


def _cells(values: Rows) -> list[float]:
    """A view that is indexed like a list, several times faster than through NumPy."""
    return cast(list[float], values.data)


def _observe(histogram: list[float], edges: Sequence[float], value: float) -> None:
    histogram[bisect_left(edges, value)] += 1
    histogram[-1] += value
