"""Load the models and serve them on uvicorn."""

import gc
import logging
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from textcnn_model.classifier import Classifier
from textcnn_model.config import Device
from textcnn_service.server.app import App
from textcnn_service.server.protocol import OneWriteProtocol

logger = logging.getLogger(__name__)


def run(folders: Sequence[Path], host: str, port: int, device: Device) -> None:
    classifiers = [Classifier.load(folder, device) for folder in folders]
    app = App(classifiers)
    for model in classifiers:
        logger.info(
            "Serving %s (version %s, %d labels) on %s",
            model.name,
            model.version,
            len(model.labels),
            model.provider,
        )
    # Full collections over start-up's objects, which never die, would triple the 99th percentile.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    uvicorn.run(
        app,
        host=host,
        port=port,
        log_config=None,
        log_level="info",
        http=OneWriteProtocol,
        ws="none",
        # Each of these costs time on every request, for nothing that this server uses.
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
