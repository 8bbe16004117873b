"""What the server reports to Prometheus. No label value comes from a request."""

from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Info, ProcessCollector

from textcnn_model.classifier import Classifier

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_TEXTS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096)


@dataclass(frozen=True)
class ModelMetrics:
    batch_size: Histogram
    batch_seconds: Histogram

    def record_batch(self, texts: int, seconds: float) -> None:
        self.batch_size.observe(texts)
        self.batch_seconds.observe(seconds)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        requests = Counter("textcnn_requests", "HTTP requests answered.", ["route", "status"], registry=self.registry)
        request_seconds = self._histogram("request_duration_seconds", "Time to answer.", "route", _SECONDS)
        # `labels` validates and takes a lock on every call.
        self._requests = cache(requests.labels)
        self._request_seconds = cache(request_seconds.labels)
        self._batch_size = self._histogram("batch_size", "Texts in a batch.", "model", _TEXTS)
        self._batch_seconds = self._histogram("batch_duration_seconds", "Time on a batch.", "model", _SECONDS)
        self._models = Info("textcnn_model", "A model being served.", ["model"], registry=self.registry)

    def for_model(self, classifier: Classifier) -> ModelMetrics:
        name = classifier.name
        self._models.labels(name).info({"version": classifier.version, "provider": classifier.provider})
        return ModelMetrics(self._batch_size.labels(name), self._batch_seconds.labels(name))

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._request_seconds(route).observe(seconds)

    def _histogram(self, name: str, meaning: str, label: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"textcnn_{name}", meaning, [label], buckets=buckets, registry=self.registry)
