"""An onnxruntime session on the device that was asked for, and never on another in silence."""

import logging
import sys
from contextlib import redirect_stdout
from ctypes.util import find_library
from typing import get_args

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from textcnn_model.config import Device
from textcnn_model.errors import DeviceError, one_line

logger = logging.getLogger(__name__)

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
INPUT_NAME = "token_ids"
OUTPUT_NAME = "probabilities"

# TF32 moves probabilities by 1e-4, and cuDNN's exhaustive search costs 30 ms at every new shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# onnxruntime keeps the scratch memory of its largest call for good, unless a call tells it not to.
_MOST_TOKENS_TO_KEEP_MEMORY_FOR = 4096


class Session:
    """Token ids [batch, time] in, probabilities [batch, classes] out. Safe to share between threads."""

    def __init__(self, graph: bytes, device: Device = "cpu") -> None:
        self._session = _open(graph, device)
        self._session._model_bytes = None  # Kept only for falling back to another provider, which is off.
        self.provider: str = self._session.get_providers()[0]
        self._release_memory = onnxruntime.RunOptions()
        self._release_memory.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def run(self, token_ids: NDArray[np.int64]) -> NDArray[np.float32]:
        options = self._release_memory if token_ids.size > _MOST_TOKENS_TO_KEEP_MEMORY_FOR else None
        probabilities: NDArray[np.float32]
        [probabilities] = self._session.run([OUTPUT_NAME], {INPUT_NAME: token_ids}, options)
        return probabilities


def _open(graph: bytes, device: Device) -> onnxruntime.InferenceSession:
    if device not in get_args(Device):
        raise DeviceError(f"unknown device {device!r}; choose auto, cpu or cuda")
    if device == "cpu":
        return _create(graph, CPU)
    try:
        session = _open_on_cuda(graph)
    except DeviceError as error:
        if device == "cuda":
            raise
        logger.info("Device auto chose the CPU (%s)", error)
        return _create(graph, CPU)
    if device == "auto":
        logger.info("Device auto chose CUDA")
    return session


def _open_on_cuda(graph: bytes) -> onnxruntime.InferenceSession:
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("CUDA needs the onnxruntime-gpu package in place of onnxruntime")
    with redirect_stdout(sys.stderr):  # It prints its complaints, and standard output may be carrying predictions.
        onnxruntime.preload_dlls()
    try:
        session = _create(graph, (CUDA, _CUDA_OPTIONS))
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise DeviceError(f"CUDA did not start; check the GPU and its driver: {one_line(error)}") from error
    if session.get_providers()[0] != CUDA:
        if not (find_library("cuda") or find_library("nvcuda")):
            raise DeviceError("CUDA needs an NVIDIA GPU and its driver, and no driver was found")
        raise DeviceError("CUDA's libraries did not load; install 'onnxruntime-gpu[cuda,cudnn]'")
    return session


def _create(graph: bytes, provider: str | tuple[str, dict[str, str]]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A call is too short to share between threads; `Classifier` runs whole calls side by side instead.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It keeps a plan for every input shape that it has seen.
    return onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
