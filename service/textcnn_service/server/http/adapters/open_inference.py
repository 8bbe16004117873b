"""The Open Inference Protocol over REST, with Triton's extension for binary tensors."""

from collections.abc import Iterator, Mapping
from http import HTTPStatus

import msgspec
from msgspec.json import encode

from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError, listing
from textcnn_service.server.core.request import Part
from textcnn_service.server.http.adapters.adapter import JSON, Adapter, Reply, decoded, json_list
from textcnn_service.server.tensors import INPUT, NO_CLASSIFICATION, Input, TensorRequest

_JSON_LENGTH = b"inference-header-content-length"


class _Parameters(msgspec.Struct, frozen=True):
    """Those of the request, of an input and of an output. Any others are ignored."""

    threshold: float | None = None
    binary_data_output: bool | None = None
    binary_data_size: int | None = None
    binary_data: bool | None = None
    classification: int | None = None


class _Shape(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    rows: int
    columns: int | None = None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters | None = None


class _Input(_Output, kw_only=True):
    datatype: str
    shape: _Shape
    data: list[str | tuple[str]] | None = None


class _Request(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_Output] | None = None


_NONE = _Parameters()
_DECODER = msgspec.json.Decoder(_Request)
_EXPECTED = 'send {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["..."]}]}'


class OpenInferenceAdapter(TensorRequest, Adapter):
    invalid_input_status = HTTPStatus.BAD_REQUEST

    @staticmethod
    def json_length(headers: Mapping[bytes, bytes]) -> int | None:
        value = headers.get(_JSON_LENGTH, b"")
        return int(value[:18]) if value.isdigit() else None

    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], config: Config) -> None:
        if (json_length := self.json_length(headers)) == 0:  # The whole body is one text.
            request = _Request([], parameters=_Parameters(binary_data_output=True))
            inputs = [Input(INPUT, "BYTES", [1], [body])]
        else:
            request = decoded(body[:json_length], _DECODER, _EXPECTED)
            inputs = list(_inputs(request, body[json_length or len(body) :]))
        parameters, outputs = request.parameters or _NONE, {}
        raw_by_default = bool(parameters.binary_data_output)
        for output in request.outputs or ():
            own = output.parameters or _NONE
            if own.classification:
                raise InvalidInputError(NO_CLASSIFICATION)
            outputs[output.name] = raw_by_default if own.binary_data is None else own.binary_data
        super().__init__(inputs, outputs, raw_by_default, parameters.threshold, config)
        self._id = request.id

    def reply(self, parts: list[Part], model: str, version: str) -> Reply:
        head = {"model_name": model, "model_version": version} | ({} if self._id is None else {"id": self._id})
        json, raw = [encode(head)[:-1] + b',"outputs":['], []
        for index, output in enumerate(self.outputs()):
            comma = b"," * (index > 0)
            if self.is_raw[output["name"]]:
                pieces = [part[index] for part in parts]
                json.append(comma + encode(output | {"parameters": {"binary_data_size": sum(map(len, pieces))}}))
                raw += pieces
            else:
                json += json_list(parts, index, comma + encode(output)[:-1] + b',"data":', b"}")
        json.append(b"]}")
        if not any(self.is_raw.values()):
            return JSON, json
        return [(b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % sum(map(len, json)))], json + raw


def _inputs(request: _Request, raw: bytes) -> Iterator[Input]:
    start = 0
    for each in request.inputs:
        shape = [each.shape.rows] if each.shape.columns is None else [each.shape.rows, each.shape.columns]
        if (size := (each.parameters or _NONE).binary_data_size) is None:
            yield Input(
                each.name, each.datatype, shape, [row if isinstance(row, str) else row[0] for row in each.data or ()]
            )
        elif 0 <= size <= len(raw) - start:
            yield Input(each.name, each.datatype, shape, raw[start : (start := start + size)])
        else:
            raise InvalidInputError(
                f"the body does not hold the {size:,} bytes of input {listing([each.name])} after its JSON; "
                "check the header Inference-Header-Content-Length"
            )
    if start < len(raw):
        raise InvalidInputError(f"the body has {len(raw) - start:,} bytes that belong to no input's binary_data_size")
