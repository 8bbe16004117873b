"""Every worker's counts, in one table of shared memory.

A worker writes only its own row, and the main process writes only reloads, so there are no locks. Any worker can add
the rows up. A row outlives its worker, and its size is fixed, so the number of series is bounded.
"""

import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import CONFIDENCE_EDGES, LENGTH_EDGES
from textcnn_service.server.errors import REFUSALS
from textcnn_service.server.routes import ROUTES

Rows = NDArray[Any]  # Structured, by one of the types below.
SharedMetrics = Rows  # One row for each worker.

REASONS = tuple(dict.fromkeys(refusal.reason for refusal in REFUSALS.values() if refusal.reason))
SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096)
MAX_LABELS = 1000  # Any more are counted together.


def _histogram(edges: tuple[float, ...]) -> tuple[str, int]:
    """A count for each bucket, then one for +Inf, and then the sum."""
    return "f8", len(edges) + 2


TRAFFIC = np.dtype(
    [
        ("labels", "f8", MAX_LABELS + 1),
        ("confidence", *_histogram(CONFIDENCE_EDGES)),
        ("tokens", *_histogram(LENGTH_EDGES)),
    ]
)
MODEL = np.dtype(
    [
        ("version", "S16"),
        ("provider", "S32"),
        ("label_set", "S16"),  # A hash of the labels that `traffic` counts.
        ("traffic", TRAFFIC),
        ("forgotten", TRAFFIC),  # The part of `traffic` that is no longer recent.
        ("batch_size", *_histogram(BATCH_SIZES)),
        *((stage, *_histogram(SECONDS)) for stage in ("batch", "queue", "tokenize", "inference")),
        *((count, "f8", 1) for count in ("unknown_tokens", "truncated", "abstained", "queue_depth")),
        *((count, "f8", 1) for count in ("reloads", "failed_reloads", "reload_failing")),
    ]
)


def _worker(models: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("pid", "i8"),  # 0 while no worker is serving from this row.
            ("starts", "f8"),
            ("cpu_seconds", "f8"),
            ("requests", "f8", (len(ROUTES), 600)),  # by status
            ("request_seconds", "f8", (len(ROUTES), len(SECONDS) + 2)),
            ("refusals", "f8", len(REASONS)),
            ("models", MODEL, (models,)),
        ]
    )


def private_metrics(models: int) -> SharedMetrics:
    return np.zeros(1, _worker(models))


def create_shared_metrics(workers: int, models: int) -> int:
    """A descriptor for `open_shared_metrics`. It needs no folder, so the file system may be read-only."""
    descriptor = os.memfd_create("textcnn-metrics")
    os.ftruncate(descriptor, workers * _worker(models).itemsize)
    return descriptor


def open_shared_metrics(descriptor: int, models: int) -> SharedMetrics:
    return np.frombuffer(mmap.mmap(descriptor, 0), _worker(models))


def clear_gauges(shared_metrics: SharedMetrics, row: int) -> None:
    """For a worker that has ended. Its counters are kept."""
    shared_metrics["pid"][row] = 0
    shared_metrics["models"]["queue_depth"][row] = 0


def record_reload(shared_metrics: SharedMetrics, model: int, succeeded: bool) -> None:
    """It counts once for each worker."""
    shared_metrics["models"]["reloads" if succeeded else "failed_reloads"][:, model] += 1
    shared_metrics["models"]["reload_failing"][:, model] = not succeeded
