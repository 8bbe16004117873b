"""Hugging Face's text classification: `{"inputs": ...}` in, and for each text a list of labels and scores out."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_service.schemas import JSON_FLOAT_BYTES, ReplySize, SentText
from textcnn_service.server.core.request import Part
from textcnn_service.server.http.adapters.adapter import JSON, Adapter, Parameters, Reply, decoded, json_list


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


class HuggingFaceAdapter(Adapter):
    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], config: Config) -> None:
        request = decoded(body, _DECODER, 'send {"inputs": "..."} or {"inputs": ["...", "..."]}')
        parameters = request.parameters or _Parameters()
        applied = "sigmoid" if config.multi_label else "softmax"
        if parameters.function_to_apply not in (None, applied):
            raise InvalidInputError(f"this model's scores come from a {applied}; leave out `function_to_apply`")
        self.texts = request.inputs if isinstance(request.inputs, list) else [request.inputs]
        self.options = Options(parameters.top_k, threshold=parameters.threshold)

    def reply_bytes_per_text(self, size: ReplySize) -> int:
        return size.of_prediction(self.options.top_k, JSON_FLOAT_BYTES + len('{"label":,"score":}'))

    def encode(self, results: Results) -> Part:
        top = results.top(self.options.top_k or len(results.output.config.labels))
        rows = [list(map(_Score, labels, scores)) for labels, scores in zip(*top, strict=True)]
        for row, abstained, truncated in zip(rows, results.abstained, results.truncated, strict=True):
            if abstained or truncated:
                row[0] = _FlaggedScore(row[0].label, row[0].score, abstained, truncated)
        return [msgspec.json.encode(rows)[1:-1]]

    def reply(self, parts: list[Part], model: str, version: str) -> Reply:
        return [*JSON, (b"x-model-version", version.encode())], json_list(parts)
