"""The public Python API. Each name is imported on first use, so a client does not wait for onnxruntime or FastAPI."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textcnn_model import Classifier, Prediction, TextCNNError
    from textcnn_service.client import AsyncClient, Client, ClientError, RefusedError, UnavailableError
    from textcnn_service.server.http.app import create_app

__all__ = [
    "AsyncClient",
    "Classifier",
    "Client",
    "ClientError",
    "Prediction",
    "RefusedError",
    "TextCNNError",
    "UnavailableError",
    "create_app",
]

_MODULES = {
    **dict.fromkeys(["Classifier", "Prediction", "TextCNNError"], "textcnn_model"),
    **dict.fromkeys(
        ["AsyncClient", "Client", "ClientError", "RefusedError", "UnavailableError"], "textcnn_service.client"
    ),
    "create_app": "textcnn_service.server.http.app",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
