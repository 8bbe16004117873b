"""The device that training runs on, and whether a network fits there."""

import logging
import resource

import numpy as np
import torch

from textcnn_model.architecture.footprint import count_parameters
from textcnn_model.architecture.layers import Architecture, Conv
from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.shapes import trace
from textcnn_model.architecture.stem import stem_of
from textcnn_model.bundle.config import Device
from textcnn_model.errors import DeviceError, NetworkError, one_line
from textcnn_model.runtime.cgroup_limits import memory_limit
from textcnn_model.training.schedule import Schedule

logger = logging.getLogger(__name__)

_BYTES_PER_WEIGHT = 16  # Itself, its gradient, and Adam's two averages.
_BYTES_PER_ACTIVATION = 8  # Itself and its gradient.
_SHARE_FOR_PARALLEL_RUNS = 1 / 8  # Of the memory. The estimate leaves out the texts and the embedding table.


def torch_device(device: Device) -> torch.device:
    if device == "cpu":
        return torch.device("cpu")
    if (problem := _cuda_problem()) is None:
        return torch.device("cuda")
    if device == "cuda":
        raise DeviceError(f"PyTorch cannot train on CUDA: {problem}")
    if torch.cuda.is_available():
        logger.warning("Training on the CPU, as PyTorch cannot train on CUDA: %s", problem)
    return torch.device("cpu")


def _cuda_problem() -> str | None:
    if not torch.cuda.is_available():
        return "it finds no GPU; check the driver" if torch.version.cuda else "this build of it has no CUDA support"
    try:  # A GPU is "available" even if this build has no code for it.
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).sum().item()
    except Exception as error:  # PyTorch's errors share no narrower base.
        return f"a first operation failed ({one_line(error)[:200]})"
    return None


def runs_that_fit(
    architecture: Architecture, padding: Padding, classes: int, schedule: Schedule, device: torch.device
) -> int:
    """How many runs can go side by side. A network is refused if even one would not fit in memory."""
    lengths = [padding.length_of(count) for count in np.sort(schedule.lengths)[-schedule.batch_size :].tolist()]
    longest = lengths[-1]
    steps = trace(architecture, longest)
    sizes = [step.output.channels * (step.output.length or 1) for step in steps]
    if stem_of(architecture).can_fuse:  # That pass holds one convolution's scores at a time, with no gradient.
        values = max(size for step, size in zip(steps, sizes, strict=True) if isinstance(step.layer, Conv)) / 2
    else:
        values = architecture.embedding_dim * longest + sum(sizes)
    rows = len(lengths) if padding.invariant else sum(lengths) / longest  # Otherwise each text has its own length.
    weights = sum(count_parameters(architecture, 0, classes))
    needed, limit = _BYTES_PER_ACTIVATION * values * rows + _BYTES_PER_WEIGHT * weights, _memory_of(device)
    if needed > limit:
        raise NetworkError(
            f"training needs about {needed / 1e9:,.1f} GB for {weights:,} weights and {len(lengths)} texts of up to "
            f"{longest:,} tokens, and there are {limit / 1e9:,.1f} GB; use fewer filters, or read fewer tokens "
            "(--max-tokens, or `length` in the network's file)"
        )
    return 1 if device.type == "cuda" else max(int(limit * _SHARE_FOR_PARALLEL_RUNS / needed), 1)


def _memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([memory_limit(), *(limit for limit in limits if limit != resource.RLIM_INFINITY)])
