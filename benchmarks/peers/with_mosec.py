"""mosec, with its batcher, and msgspec in place of its slower JSON."""

import os
import sys
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.baseline import SortedGraph
from benchmarks.peers.fasttext_model import FastText

if __name__ == "__main__":  # It reads its own options from the command line, and starts its worker afresh.
    os.environ |= {"MODEL": sys.argv[1], "MOSEC_PORT": sys.argv[2], "MOSEC_ADDRESS": "127.0.0.1"}
    os.environ |= {"MOSEC_LOG_LEVEL": "error", "MOSEC_TIMEOUT": "30000"}
    del sys.argv[1:]

from mosec import Server, Worker


class Model(Worker):
    def __init__(self) -> None:
        super().__init__()
        model = Path(os.environ["MODEL"])
        self._model = SortedGraph(model) if model.is_dir() else FastText(model)

    def deserialize(self, data: bytes) -> Any:
        return msgspec.json.decode(data)

    def serialize(self, data: Any) -> bytes:
        return msgspec.json.encode(data)

    def forward(self, data: list[dict[str, Any]]) -> list[Any]:
        answers = iter(self._model.predict([text for each in data for text in each.get("texts") or [each["text"]]]))
        return [
            {"predictions": list(islice(answers, len(each["texts"])))} if "texts" in each else next(answers)
            for each in data
        ]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Model, max_batch_size=64, max_wait_time=1, route="/predict")
    server.run()
