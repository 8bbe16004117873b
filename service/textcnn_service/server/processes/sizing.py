"""How many workers a machine has room for."""

import logging
import sys
from collections.abc import Sequence
from importlib.metadata import distributions

from textcnn_model.architecture.footprint import PROCESS_BYTES, Memory
from textcnn_model.bundle.config import Device
from textcnn_model.bundle.files import Bundle
from textcnn_model.runtime.cgroup_limits import cpu_limit, memory_limit
from textcnn_model.runtime.memory import memory_to_serve
from textcnn_service.server.core.memory_limiter import CAPACITY_BYTES

logger = logging.getLogger(__name__)

_MAX_WORKERS = 8
_SUPERVISOR_BYTES = 60 * 10**6


def default_workers(bundles: Sequence[Bundle], device: Device) -> int:
    cores = min(cpu_limit(), _MAX_WORKERS)
    may_use_gpu = device == "cuda" or (device == "auto" and any(distributions(name="onnxruntime-gpu")))
    if cores == 1 or may_use_gpu or sys.platform != "linux":
        return 1
    snapshots = [_snapshot_bytes(bundle) for bundle in bundles]
    allowance = memory_limit() - sum(snapshots) - max(snapshots)  # A reload holds the old one and the new.
    workers = min(cores, workers_that_fit([memory_to_serve(bundle) for bundle in bundles], allowance))
    if workers < cores:
        logger.info("Memory allows %d of the %d workers that the cores would", workers, cores)
    return workers


def _snapshot_bytes(bundle: Bundle) -> int:
    copy = bundle.in_memory()
    return sum(len(copy.read(name)) for name in copy.files)


def workers_that_fit(models: Sequence[Memory], allowance: int) -> int:
    """Each worker needs room for a second copy of its largest model, as all of them may reload at once."""
    reloading = sum(model.serving for model in models) + max(model.loading for model in models)
    return max(1, (allowance - _SUPERVISOR_BYTES) // (PROCESS_BYTES + reloading + CAPACITY_BYTES))
