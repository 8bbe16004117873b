"""A plain FastAPI app, on uvloop and httptools."""

import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.baseline import SortedGraph


class Request(BaseModel):
    text: str | None = None
    texts: list[str] = []


class Prediction(BaseModel):
    label: str
    score: float
    probabilities: dict[str, float]


class Predictions(BaseModel):
    predictions: list[Prediction]


model, app = SortedGraph(Path(sys.argv[1])), FastAPI()


@app.post("/predict")
async def predict(request: Request) -> Prediction | Predictions:
    predictions = [
        Prediction(**each) for each in model.predict(request.texts if request.text is None else [request.text])
    ]
    return Predictions(predictions=predictions) if request.text is None else predictions[0]


uvicorn.run(app, port=int(sys.argv[2]), access_log=False)
