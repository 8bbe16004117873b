"""What we are measured against, each used with care.

None shares code with the product, so tuning the product never moves a baseline.
"""

import json
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

_BEST_FOR_64_TEXTS = {"conv": 4, "lookup": 16}


class SortedGraph:
    """A bundle's graph. Texts are sorted by length and run a few at a time, so almost no work goes on padding."""

    def __init__(self, bundle: Path) -> None:
        config = json.loads((bundle / "config.json").read_text())
        self.labels: list[str] = config["labels"]
        self._open(bundle / "model.onnx", bundle / "tokenizer.json", _BEST_FOR_64_TEXTS[config["graph"]])

    def predict_proba(self, texts: list[str]) -> NDArray[np.float32]:
        token_ids = [encoding.ids for encoding in self._tokenizer.encode_batch(texts, padding=None)]
        order = sorted(range(len(texts)), key=lambda index: len(token_ids[index]))
        probabilities = np.empty((len(texts), len(self.labels)), dtype=np.float32)
        for start in range(0, len(texts), self._texts_per_call):
            call = order[start : start + self._texts_per_call]
            padded = np.zeros((len(call), len(token_ids[call[-1]])), dtype=np.int64)
            for row, index in enumerate(call):
                padded[row, : len(token_ids[index])] = token_ids[index]
            probabilities[call] = self._run(padded)
        return probabilities

    def predict(self, texts: list[str]) -> list[dict[str, Any]]:
        return [
            {
                "label": self.labels[row.index(max(row))],
                "score": max(row),
                "probabilities": dict(zip(self.labels, row, strict=True)),
            }
            for row in self.predict_proba(texts).tolist()
        ]

    def _open(self, graph: Path, tokenizer: Path, texts_per_call: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._tokenizer, self._texts_per_call = Tokenizer.from_file(tokenizer).compile(), texts_per_call

    def _run(self, padded: NDArray[np.int64]) -> Any:
        return self._session.run(None, {"token_ids": padded})[0]


class EncoderProbe(SortedGraph):
    """A frozen MiniLM on onnxruntime, with a linear head. The head's weights make no difference to speed."""

    def __init__(self) -> None:
        from huggingface_hub import hf_hub_download

        files = [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "tokenizer.json")]
        self._open(Path(files[0]), Path(files[1]), texts_per_call=8)
        self.labels, self._head = ["negative", "positive"], np.ones((384, 2), np.float32)

    def _run(self, padded: NDArray[np.int64]) -> Any:
        mask = (padded > 0).astype(np.int64)
        [hidden] = self._session.run(None, {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * padded})
        vectors = (hidden * mask[:, :, None]).sum(axis=1)
        odds = np.exp(vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ self._head)
        return odds / odds.sum(axis=1, keepdims=True)
