"""What we are measured against: the Conv graph used with care.

It shares no code with the product, so tuning the product never moves the baseline.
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


class SortedConv:
    """Texts sorted by length, then run a few at a time, so that almost no work goes on padding."""

    def __init__(self, bundle: Path, texts_per_call: int | None = None) -> None:
        config = json.loads((bundle / "config.json").read_text())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(bundle / "model.onnx", options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(bundle / "tokenizer.json").compile()
        self._texts_per_call = texts_per_call or _BEST_FOR_64_TEXTS[config["graph"]]
        self.labels: list[str] = config["labels"]

    def predict_proba(self, texts: list[str]) -> NDArray[np.float32]:
        token_ids = [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]
        order = sorted(range(len(texts)), key=lambda index: len(token_ids[index]))
        probabilities = np.empty((len(texts), len(self.labels)), dtype=np.float32)
        for start in range(0, len(texts), self._texts_per_call):
            call = order[start : start + self._texts_per_call]
            padded = np.zeros((len(call), len(token_ids[call[-1]])), dtype=np.int64)
            for row, index in enumerate(call):
                padded[row, : len(token_ids[index])] = token_ids[index]
            probabilities[call] = self._session.run(None, {"token_ids": padded})[0]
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


def pandas_script(bundle: Path, file: Path, out: Path) -> None:
    import pandas

    model, frame = SortedConv(bundle, texts_per_call=16), pandas.read_csv(file, keep_default_na=False)
    probabilities = model.predict_proba(frame["text"].tolist())
    frame["predicted_label"] = np.array(model.labels)[probabilities.argmax(axis=1)]
    frame["predicted_score"] = probabilities.max(axis=1)
    frame.to_csv(out, index=False)
