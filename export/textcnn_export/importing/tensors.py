"""A checkpoint's tensors, read without running any of its code."""

import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from textcnn_model.errors import ForeignModelError, listing

_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")  # From DataParallel and torch.compile.


class Tensors(NamedTuple):
    by_name: dict[str, Tensor]
    ordered: bool  # Whether they stand as the model declared them. safetensors sorts them.


def read_tensors(path: Path) -> Tensors:
    is_safetensors = path.suffix.lower() == ".safetensors"
    content = _load(path, is_safetensors)
    found = dict(_state_dicts(content, ""))
    if not found:
        raise ForeignModelError(f"{path} holds no convolution weights; it should be a TextCNN's state_dict")
    if len(found) > 1:
        raise ForeignModelError(f"{path} holds several models, under {listing(found)}; save just the one you want")
    [tensors] = found.values()
    by_name = {_WRAPPERS.sub("", name): tensor.detach() for name, tensor in tensors.items()}
    if broken := [name for name, tensor in by_name.items() if not tensor.isfinite().all()]:
        raise ForeignModelError(f"some values in {listing(broken)} are not finite; the training run diverged")
    return Tensors(by_name, ordered=not is_safetensors)


def _load(path: Path, is_safetensors: bool) -> object:
    try:
        if is_safetensors:
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Guesses that our error replaces.
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise ForeignModelError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # A damaged file can raise nearly anything.
        if isinstance(error, pickle.UnpicklingError) and (found := re.search(r"GLOBAL (\S+)", str(error))):
            raise ForeignModelError(
                f"{path} holds a Python object ({found[1]}), and only tensors are loaded; "
                "where the model was trained, run torch.save(model.state_dict(), 'weights.pt')"
            ) from error
        raise ForeignModelError(
            f"{path} is not a state_dict that torch.save wrote, or is damaged; "
            "a safetensors or ONNX file needs that extension, and TorchScript needs exporting to ONNX"
        ) from error


def _state_dicts(content: object, key: str) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """The maps that hold convolution weights, at any depth. An optimizer's state has tensors of that shape too."""
    if not isinstance(content, Mapping) or "param_groups" in content:
        return
    tensors = {str(name): value for name, value in content.items() if isinstance(value, Tensor)}
    if any(tensor.dim() > 2 for tensor in tensors.values()):
        yield key or "/", tensors
    for name, value in content.items():
        yield from _state_dicts(value, f"{key}/{name}")
