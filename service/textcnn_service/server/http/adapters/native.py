"""Our own protocol: `{"text": ...}` or `{"texts": [...]}`."""

from functools import lru_cache

import msgspec
from msgspec.json import encode

from textcnn_model.classifier import Classifier
from textcnn_model.errors import InvalidInputError
from textcnn_model.prediction import Prediction
from textcnn_service.schemas import PredictRequest
from textcnn_service.server.context import HttpContext
from textcnn_service.server.http.adapters.adapter import HttpCall, decoded, json_items, json_list

_DECODER = msgspec.json.Decoder(PredictRequest)
_EXPECTED = 'send {"text": "..."} or {"texts": ["...", "..."]}; /docs has the rest'


class PredictionsCall(HttpCall[bytes]):
    """Answered with a `BulkReply`, or if `single` a `SingleReply`."""

    single = False

    def pack(self, predictions: list[Prediction]) -> bytes:
        return json_items(predictions)

    def reply(self, parts: list[bytes], model: str, version: str, exchange: HttpContext) -> list[bytes]:
        maker = _maker(model, version)
        return [parts[0][:-1] + maker] if self.single else json_list(parts, b'{"predictions":', maker)


@lru_cache
def _maker(model: str, version: str) -> bytes:
    """The end of a reply."""
    return b"," + encode({"model": model, "version": version})[1:]


class NativeCall(PredictionsCall):
    def __init__(self, body: bytes, classifier: Classifier, exchange: HttpContext) -> None:
        request = decoded(body, _DECODER, _EXPECTED)
        if request.text is not None and request.texts is None:
            self.texts, self.single = [request.text], True
        elif request.texts is not None and request.text is None:
            self.texts = request.texts
        else:
            raise InvalidInputError(f"exactly one of `text` and `texts` is needed; {_EXPECTED}")
        self.top_k, self.explain, self.threshold = request.top_k, bool(request.explain), request.threshold
