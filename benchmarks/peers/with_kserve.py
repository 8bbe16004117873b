"""KServe's model server, on its V1 protocol, which is its quicker one. Its batcher is a sidecar, and is left out."""

import logging
import sys
from pathlib import Path
from typing import Any

from kserve import Model, ModelServer

from benchmarks.baseline import SortedGraph


class TextModel(Model):
    def __init__(self) -> None:
        super().__init__("model")
        self._model, self.ready = SortedGraph(Path(sys.argv[1])), True

    async def predict(self, payload: dict[str, Any], headers: Any = None) -> dict[str, Any]:
        return {"predictions": self._model.predict(payload["instances"])}


server = ModelServer(http_port=int(sys.argv[2]), enable_grpc=False, enable_latency_logging=False)
logging.disable(logging.INFO)
server.start([TextModel()])
