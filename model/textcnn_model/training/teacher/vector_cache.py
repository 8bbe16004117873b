"""Sentence vectors on disk, so that a later round of labelling encodes only the new texts."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import constants
from torch import Tensor

from textcnn_model.training.teacher.encoder import DEPTHS, SentenceEncoder

_SECONDS_TO_KEEP = 30 * 24 * 3600  # Since a file was last of use.


def cached_vectors(encoder: SentenceEncoder, texts: Sequence[str], on_progress: Callable[[int], object]) -> Tensor:
    """As `encoder.encode`. They are always rounded as they are stored, so the cache changes no result."""
    folder = Path(constants.HF_ASSETS_CACHE, "textcnn")
    rows = np.empty(len(texts), [("key", "S16"), ("vector", np.float16, (DEPTHS, encoder.width))])
    rows["key"] = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
    missing = np.ones(len(texts), bool)
    for file in folder.glob("*.npy"):
        with suppress(OSError, ValueError, EOFError):  # A cache that cannot be used costs only time.
            if file.name.startswith(encoder.fingerprint) and _fill(rows, missing, np.load(file, "r")):
                os.utime(file)
            elif file.stat().st_mtime < time.time() - _SECONDS_TO_KEEP:
                file.unlink()
    on_progress(int((~missing).sum()))
    if missing.any():
        rows["vector"][missing] = encoder.encode(list(compress(texts, missing)), on_progress).numpy()
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)  # A vector can reveal what its text was about.
            with tempfile.NamedTemporaryFile(
                prefix=encoder.fingerprint, suffix=".npy", dir=folder, delete=False
            ) as new:
                np.save(new.file, rows[missing])
    return torch.from_numpy(rows["vector"].astype(np.float32))


def _fill(rows: np.ndarray, missing: np.ndarray, stored: np.ndarray) -> bool:
    """Whether any of the missing rows was there."""
    place_of = {key: place for place, key in enumerate(stored["key"].tolist())}
    places = np.array([place_of.get(key, -1) for key in rows["key"].tolist()], np.int64)
    found = missing & (places >= 0)
    rows["vector"][found], missing[found] = stored["vector"][places[found]], False
    return bool(found.any())
