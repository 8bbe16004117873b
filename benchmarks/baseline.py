"""What we are measured against: the Conv graph used with care, and a plain FastAPI app around it.

It shares no code with the product, so tuning the product never moves the baseline.
"""

import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from fastapi import FastAPI
from numpy.typing import NDArray
from pydantic import BaseModel
from tokenizers import Tokenizer


class SortedConv:
    """Texts sorted by length, then run a few at a time, so that almost no work goes on padding."""

    def __init__(self, bundle: Path, texts_per_call: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(bundle / "model.onnx", options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(bundle / "tokenizer.json").compile()
        self._texts_per_call = texts_per_call
        self.labels: list[str] = json.loads((bundle / "config.json").read_text())["labels"]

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


def pandas_script(bundle: Path, file: Path, out: Path) -> None:
    import pandas

    model, frame = SortedConv(bundle, texts_per_call=16), pandas.read_csv(file, keep_default_na=False)
    probabilities = model.predict_proba(frame["text"].tolist())
    frame["predicted_label"] = np.array(model.labels)[probabilities.argmax(axis=1)]
    frame["predicted_score"] = probabilities.max(axis=1)
    frame.to_csv(out, index=False)


class Request(BaseModel):
    text: str | None = None
    texts: list[str] = []


class Prediction(BaseModel):
    label: str
    score: float
    probabilities: dict[str, float]


class Predictions(BaseModel):
    predictions: list[Prediction]


def create_app() -> FastAPI:
    model = SortedConv(Path(os.environ["BASELINE_BUNDLE"]), texts_per_call=4)  # The best size for 64 texts.
    app = FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> Prediction | Predictions:
        rows = model.predict_proba(request.texts if request.text is None else [request.text])
        predictions = [
            Prediction(
                label=model.labels[row.index(max(row))],
                score=max(row),
                probabilities=dict(zip(model.labels, row, strict=True)),
            )
            for row in rows.tolist()
        ]
        return Predictions(predictions=predictions) if request.text is None else predictions[0]

    return app
