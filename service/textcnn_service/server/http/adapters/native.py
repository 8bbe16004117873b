"""Our own protocol: `{"text": ...}` or `{"texts": [...]}`."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_service.schemas import PredictRequest
from textcnn_service.server.core.request import Part
from textcnn_service.server.http.adapters.adapter import JSON, Adapter, Reply, decoded, json_list

_DECODER = msgspec.json.Decoder(PredictRequest)
_EXPECTED = 'send {"text": "..."} or {"texts": ["...", "..."]}; /docs has the rest'


class NativeAdapter(Adapter):
    """It replies with a `SingleReply` or a `BulkReply`."""

    _single = False

    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], config: Config) -> None:
        request = decoded(body, _DECODER, _EXPECTED)
        if request.text is not None and request.texts is None:
            self.texts, self._single = [request.text], True
        elif request.texts is not None and request.text is None:
            self.texts = request.texts
        else:
            raise InvalidInputError(f"exactly one of `text` and `texts` is needed; {_EXPECTED}")
        self.options = Options(request.top_k, bool(request.explain), request.threshold)

    def encode(self, results: Results) -> Part:
        return [results.json()[1:-1]]

    def reply(self, parts: list[Part], model: str, version: str) -> Reply:
        end = _end_of_reply(model, version)
        return JSON, [parts[0][0][:-1] + end] if self._single else json_list(parts, 0, b'{"predictions":', end)


@lru_cache
def _end_of_reply(model: str, version: str) -> bytes:
    return b"," + msgspec.json.encode({"model": model, "version": version})[1:]
