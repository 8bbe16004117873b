"""Hugging Face's text classification: `{"inputs": ...}` in, and for each text a list of labels and scores out."""

from typing import Literal

import msgspec

from textcnn_model.classifier import Classifier
from textcnn_model.errors import InvalidInputError
from textcnn_model.prediction import Prediction
from textcnn_service.schemas import JSON_FLOAT_BYTES, ReplySize, SentText
from textcnn_service.server.context import HttpContext
from textcnn_service.server.http.adapters.adapter import HttpCall, Parameters, decoded, json_items, json_list


class _Parameters(Parameters, frozen=True):
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class _Request(msgspec.Struct):
    inputs: SentText | list[SentText]
    parameters: _Parameters | None = None


class _Score(msgspec.Struct, gc=False):
    label: str
    score: float


class _FlaggedScore(_Score, omit_defaults=True):
    abstained: bool = False
    truncated: bool = False


_DECODER = msgspec.json.Decoder(_Request)
_EVERY_LABEL = 2**31  # Any top_k puts the likeliest first.


class HuggingFaceCall(HttpCall[bytes]):
    def __init__(self, body: bytes, classifier: Classifier, exchange: HttpContext) -> None:
        request = decoded(body, _DECODER, 'send {"inputs": "..."} or {"inputs": ["...", "..."]}')
        parameters = request.parameters or _Parameters()
        applied = "sigmoid" if classifier.config.multi_label else "softmax"
        if parameters.function_to_apply not in (None, applied):
            raise InvalidInputError(f"this model's scores come from a {applied}; leave out `function_to_apply`")
        self.texts = request.inputs if isinstance(request.inputs, list) else [request.inputs]
        self.top_k, self.threshold = parameters.top_k or _EVERY_LABEL, parameters.threshold

    def bytes_per_text(self, size: ReplySize) -> int:
        return size.of_prediction(self.top_k, JSON_FLOAT_BYTES + len('{"label":,"score":}'))

    def pack(self, predictions: list[Prediction]) -> bytes:
        rows = [list(map(_Score, each.probabilities, each.probabilities.values())) for each in predictions]
        for row, prediction in zip(rows, predictions, strict=True):
            if prediction.abstained or prediction.truncated:
                row[0] = _FlaggedScore(row[0].label, row[0].score, prediction.abstained, prediction.truncated)
        return json_items(rows)

    def reply(self, parts: list[bytes], model: str, version: str, exchange: HttpContext) -> list[bytes]:
        exchange.reply_headers += b"x-model-version: %s\r\n" % version.encode()
        return json_list(parts)
