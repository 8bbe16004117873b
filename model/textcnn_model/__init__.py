"""Load a bundle and classify texts with it."""

import os
from typing import TYPE_CHECKING

from textcnn_model.errors import TextCNNError
from textcnn_model.prediction import Prediction
from textcnn_model.systems import check_system

if TYPE_CHECKING:
    from textcnn_model.classifier import Classifier

__all__ = ["Classifier", "Prediction", "TextCNNError"]

check_system()

# Without this, merely importing onnxruntime writes a device id to the home folder and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> object:
    """Import onnxruntime on first use, so that `textcnn --help` does not wait for it."""
    if name != "Classifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from textcnn_model.classifier import Classifier

    return Classifier
