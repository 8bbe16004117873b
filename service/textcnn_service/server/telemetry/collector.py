"""The rows of the shared metrics, added up, as Prometheus metrics."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, InfoMetricFamily
from prometheus_client.utils import floatToGoString

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import CONFIDENCE_EDGES, LENGTH_EDGES
from textcnn_service.server.routes import ROUTES
from textcnn_service.server.telemetry.drift import drift_by_signal
from textcnn_service.server.telemetry.shared_metrics import (
    BATCH_SIZES,
    MAX_LABELS,
    REASONS,
    SECONDS,
    Rows,
    SharedMetrics,
)

Series = Iterable[tuple[Sequence[str], float]]

_MAX_TOKENS = tuple(edge - 1 for edge in LENGTH_EDGES)  # A Prometheus bucket includes its edge.
_STAGES = {
    "batch": "Time on a batch.",
    "queue": "Time that a request waits for its batch.",
    "tokenize": "Time tokenizing a batch.",
    "inference": "Time running a batch through the graph.",
}


class Collector:
    def __init__(
        self,
        shared_metrics: SharedMetrics,
        classifiers: Callable[[], Sequence[BatchClassifier]],
        supervisor: int | None,
    ) -> None:
        self._shared_metrics = shared_metrics
        self._classifiers = classifiers
        self._supervisor = supervisor

    def collect(self) -> Iterator[Metric]:
        workers, classifiers = self._shared_metrics.copy(), self._classifiers()
        models = {each.name: workers["models"][:, index] for index, each in enumerate(classifiers)}
        yield from _requests(workers)
        yield from _work(models)
        yield from _lifecycle(workers, models)
        yield from _traffic(classifiers, models)
        yield from _processes(workers, self._supervisor)


def _requests(workers: Rows) -> Iterator[Metric]:
    counts, seconds = workers["requests"].sum(axis=0), workers["request_seconds"].sum(axis=0)
    # Prometheus can show the rate of errors only if their series exists before the first error.
    seen = sorted({(0, 200), (0, 500), (1, 200), *map(tuple, np.argwhere(counts).tolist())})
    series = [((ROUTES[route], str(status)), counts[route, status]) for route, status in seen]
    yield _counter("requests", "HTTP requests answered.", ["route", "status"], series)
    by_route = {ROUTES[route]: seconds[route] for route, _ in seen}
    yield _histogram("request_duration_seconds", "Time to answer.", "route", by_route, SECONDS)
    refusals = zip(([reason] for reason in REASONS), workers["refusals"].sum(axis=0), strict=True)
    yield _counter("refusals", "Requests turned away or dropped.", ["reason"], refusals)


def _work(models: Mapping[str, Rows]) -> Iterator[Metric]:
    for stage, meaning in _STAGES.items():
        yield _histogram(f"{stage}_duration_seconds", meaning, "model", _totals(models, stage), SECONDS)
    yield _histogram("batch_size", "Texts in a batch.", "model", _totals(models, "batch_size"), BATCH_SIZES)
    yield _gauge("queue_depth", "Texts waiting or being worked on.", ["model"], _series(models, "queue_depth"))


def _lifecycle(workers: Rows, models: Mapping[str, Rows]) -> Iterator[Metric]:
    alive = workers["pid"] != 0
    yield _gauge("workers", "Workers serving.", [], [([], alive.sum())])
    yield _counter("worker_restarts", "Workers replaced.", [], [([], (workers["starts"] - 1).clip(min=0).sum())])
    info = InfoMetricFamily("textcnn_model", "A model being served.", labels=["model"])
    for name, rows in models.items():
        for version, provider in sorted(set(rows[alive][["version", "provider"]].tolist())):
            info.add_metric([name], {"version": version.decode(), "provider": provider.decode()})
    yield info
    outcomes = {"success": "reloads", "failure": "failed_reloads"}
    reloads = [([*name, each], count) for each, field in outcomes.items() for name, count in _series(models, field)]
    yield _counter("reloads", "Attempts by a worker to load a replaced bundle.", ["model", "outcome"], reloads)
    failing = [(name, min(count, 1)) for name, count in _series(models, "reload_failing")]
    yield _gauge("reload_failing", "1 while the bundle on disk cannot be loaded.", ["model"], failing)


def _traffic(classifiers: Sequence[BatchClassifier], models: Mapping[str, Rows]) -> Iterator[Metric]:
    predictions: list[tuple[Sequence[str], float]] = []
    drift: dict[str, dict[str, float]] = {}
    for each in classifiers:
        rows = models[each.name]
        current = rows[rows["version"] == each.version.encode()]  # Workers swap a moment apart.
        counts = rows[rows["label_set"] == current["label_set"][0]]["traffic"]["labels"].sum(axis=0)
        names = [*each.labels[:MAX_LABELS], *["(other)"] * (len(each.labels) > MAX_LABELS)]
        predictions += [([each.name, label], count) for label, count in zip(names, counts, strict=False)]
        drift[each.name] = drift_by_signal(each.config, current)
    yield _counter("predictions", "Times that a label was given.", ["model", "label"], predictions)
    traffic = {name: rows["traffic"] for name, rows in models.items()}
    confidence, tokens = _totals(traffic, "confidence"), _totals(traffic, "tokens")
    yield _histogram("confidence", "A text's highest probability.", "model", confidence, CONFIDENCE_EDGES)
    yield _histogram("text_tokens", "Tokens read from a text.", "model", tokens, _MAX_TOKENS)
    yield _counter("unknown_tokens", "Tokens that a model did not know.", ["model"], _series(models, "unknown_tokens"))
    yield _counter("truncated_texts", "Texts that were cut short.", ["model"], _series(models, "truncated"))
    yield _counter("abstentions", "Texts that a model abstained on.", ["model"], _series(models, "abstained"))
    by_signal = [([name, signal], value) for name, signals in drift.items() for signal, value in signals.items()]
    yield _gauge("drift", "Divergence of recent traffic from validation, 0 to 1.", ["model", "signal"], by_signal)
    worst = [([name], max(signals.values())) for name, signals in drift.items() if signals]
    yield _gauge("drift_score", "The highest of a model's drift signals.", ["model"], worst)


def _processes(workers: Rows, supervisor: int | None) -> Iterator[Metric]:
    """The usual `process_*` metrics, for the server as a whole."""
    values: dict[tuple[str, str], list[float]] = defaultdict(list)
    for pid in filter(None, {os.getpid(), supervisor, *workers["pid"].tolist()}):
        for family in ProcessCollector(pid=partial(int, pid), registry=None).collect():
            if family.type == "gauge":
                values[family.name, family.documentation].append(family.samples[0].value)
    for (name, meaning), each in values.items():
        yield GaugeMetricFamily(name, meaning, min(each) if name == "process_start_time_seconds" else sum(each))
    yield CounterMetricFamily("process_cpu_seconds", "CPU time of all workers.", workers["cpu_seconds"].sum())


def _totals(models: Mapping[str, Rows], field: str) -> dict[str, Rows]:
    return {name: rows[field].sum(axis=0) for name, rows in models.items()}


def _series(models: Mapping[str, Rows], field: str) -> Series:
    return [([name], rows[field].sum()) for name, rows in models.items()]


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str, labels: list[str], series: Series
) -> Metric:
    family = kind(f"textcnn_{name}", meaning, labels=labels)
    for values, number in series:
        family.add_metric(values, float(number))
    return family


_counter = partial(_family, CounterMetricFamily)
_gauge = partial(_family, GaugeMetricFamily)


def _histogram(name: str, meaning: str, label: str, cells: Mapping[str, Rows], edges: Sequence[float]) -> Metric:
    family = HistogramMetricFamily(f"textcnn_{name}", meaning, labels=[label])
    bounds = [*map(floatToGoString, edges), "+Inf"]
    for value, each in cells.items():
        family.add_metric([value], list(zip(bounds, each[:-1].cumsum().tolist(), strict=True)), float(each[-1]))
    return family
