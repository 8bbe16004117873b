"""Train a text classifier, and predict with it, in process or through a server.

    model = textcnn.train(texts, labels)
    model.predict(["I was charged twice"])
    model.save("my-model")

Each name is imported on first use, so a client does not wait for onnxruntime, and only training loads PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textcnn_model.classifier import Classifier
    from textcnn_model.errors import TextCNNError
    from textcnn_model.prediction import Prediction, Predictions
    from textcnn_service.api.estimator import TextCNNClassifier
    from textcnn_service.api.evaluating import evaluate
    from textcnn_service.api.labelling import audit, suggest
    from textcnn_service.api.training import train
    from textcnn_service.client import AsyncClient, Client, ClientError, RefusedError, UnavailableError
    from textcnn_service.server.http.app import create_app

__version__ = "0.2.0"
__all__ = [
    "AsyncClient",
    "Classifier",
    "Client",
    "ClientError",
    "Prediction",
    "Predictions",
    "RefusedError",
    "TextCNNClassifier",
    "TextCNNError",
    "UnavailableError",
    "audit",
    "create_app",
    "evaluate",
    "suggest",
    "train",
]

_NAMES_BY_MODULE = {
    "textcnn_model.classifier": ["Classifier"],
    "textcnn_model.errors": ["TextCNNError"],
    "textcnn_model.prediction": ["Prediction", "Predictions"],
    "textcnn_service.api.estimator": ["TextCNNClassifier"],
    "textcnn_service.api.evaluating": ["evaluate"],
    "textcnn_service.api.labelling": ["audit", "suggest"],
    "textcnn_service.api.training": ["train"],
    "textcnn_service.client": ["AsyncClient", "Client", "ClientError", "RefusedError", "UnavailableError"],
    "textcnn_service.server.http.app": ["create_app"],
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
