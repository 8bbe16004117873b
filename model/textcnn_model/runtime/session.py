"""An onnxruntime session on the device that was asked for, which never falls back to another without saying so."""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from ctypes.util import find_library
from pathlib import Path
from time import monotonic
from typing import Any, get_args

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from textcnn_model.bundle.config import Device
from textcnn_model.errors import DeviceError, one_line
from textcnn_model.runtime.buckets import MAX_TOKENS_IN_A_SMALL_CALL, Run

logger = logging.getLogger(__name__)

Trial = Callable[[Run], None]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
INPUT_NAME = "token_ids"
OUTPUT_NAME = "probabilities"

# TF32 moves probabilities by 1e-4, and cuDNN's exhaustive search costs 30 ms at every change of shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# The card may be shared, so take the memory that calls need, and not the next power of two or all that is free.
_CUDA_OPTIONS |= {"arena_extend_strategy": "kSameAsRequested", "cudnn_conv_use_max_workspace": "0"}
# onnxruntime keeps the scratch memory of its largest call for good, unless a call tells it not to.
# Fresh memory makes a call six times as slow, so a long text's is kept in case another follows.
_SECONDS_TO_KEEP_MORE = 1
_NVIDIA_DEVICE = Path("/dev/nvidiactl")


class Session:
    """Token ids [batch, time] in, probabilities [batch, classes] out. Safe to share between threads."""

    def __init__(self, graph: bytes, device: Device = "cpu", try_gpu: Trial = lambda _: None) -> None:
        """A missing library or a full card may show only in a call, so `try_gpu` counts as part of starting CUDA."""
        session = _open(graph, device, try_gpu)
        self.provider: str = session.get_providers()[0]
        # The wrapper holds on to the file, and its checks of each call cost a tenth of a short text's time.
        self._run = session._sess.run if self.provider == CPU else _one_at_a_time(session._sess.run)
        self._release_at = 0.0
        self._release_memory = onnxruntime.RunOptions()
        self._release_memory.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def run(self, token_ids: NDArray[np.int64], release: bool = False) -> NDArray[np.float32]:
        """`release` hands scratch memory back after this call, however large the call is."""
        options = None
        if token_ids.size > MAX_TOKENS_IN_A_SMALL_CALL and not release:
            self._release_at = monotonic() + _SECONDS_TO_KEEP_MORE
        elif self._release_at and self.has_spare_memory():
            options, self._release_at = self._release_memory, 0
        probabilities: NDArray[np.float32]
        [probabilities] = self._run([OUTPUT_NAME], {INPUT_NAME: token_ids}, options)
        return probabilities

    def has_spare_memory(self) -> bool:
        """Whether the next small call will hand some back."""
        return 0 < self._release_at < monotonic()


def _one_at_a_time(run: Callable[..., Any]) -> Callable[..., Any]:
    """Threads would each take their own scratch memory on the card, and gain nothing."""
    lock = threading.Lock()

    def locked(*arguments: object) -> Any:
        with lock:
            return run(*arguments)

    return locked


def _open(graph: bytes, device: Device, try_gpu: Trial) -> onnxruntime.InferenceSession:
    if device not in get_args(Device):
        raise DeviceError(f"unknown device {device!r}; choose auto, cpu or cuda")
    if device == "cpu":
        return _create(graph, CPU)
    try:
        session = _open_on_cuda(graph, try_gpu)
    except DeviceError as error:
        if device == "cuda":
            raise
        if CUDA in onnxruntime.get_available_providers() or _NVIDIA_DEVICE.exists():
            logger.info("Device auto chose the CPU (%s)", error)
        return _create(graph, CPU)
    if device == "auto":
        logger.info("Device auto chose CUDA")
    return session


def _open_on_cuda(graph: bytes, trial: Trial) -> onnxruntime.InferenceSession:
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("CUDA needs the onnxruntime-gpu package in place of onnxruntime")
    with redirect_stdout(sys.stderr):  # It prints its complaints, and standard output may be carrying predictions.
        onnxruntime.preload_dlls()
    try:
        session = _create(graph, (CUDA, _CUDA_OPTIONS))
        if session.get_providers()[0] == CUDA:
            trial(lambda token_ids: session.run([OUTPUT_NAME], {INPUT_NAME: token_ids})[0])
            return session
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise DeviceError(
            f"CUDA did not start; check the GPU, its driver and its free memory: {one_line(error)}"
        ) from error
    if not find_library("cuda"):
        raise DeviceError("CUDA needs an NVIDIA GPU and its driver, and no driver was found")
    raise DeviceError("CUDA's libraries did not load; install 'onnxruntime-gpu[cuda,cudnn]'")


def _create(graph: bytes, provider: str | tuple[str, dict[str, str]]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A call is too short to share between threads; `Classifier` runs whole calls side by side instead.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It keeps a plan for every input shape that it has seen.
    return onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
