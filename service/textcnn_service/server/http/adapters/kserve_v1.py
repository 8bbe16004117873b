"""KServe's V1 protocol: `{"instances": [...]}` in, and `{"predictions": [...]}` out."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError
from textcnn_model.fields import Text
from textcnn_model.options import Options
from textcnn_service.schemas import SentText
from textcnn_service.server.http.adapters.adapter import Parameters, decoded
from textcnn_service.server.http.adapters.native import NativeAdapter

_Instance = SentText | tuple[str]


class _Request(msgspec.Struct):
    instances: list[_Instance] | None = None
    inputs: list[_Instance] | None = None
    parameters: Parameters | None = None


_DECODER = msgspec.json.Decoder(_Request)
_EXPECTED = 'send {"instances": ["...", "..."]}'


class V1Adapter(NativeAdapter):
    invalid_input_status = HTTPStatus.BAD_REQUEST
    strings_per_text = 2  # {"text": "..."}
    explain = False

    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], config: Config) -> None:
        request = decoded(body, _DECODER, _EXPECTED)
        if (request.instances is None) == (request.inputs is None):
            raise InvalidInputError(f"exactly one of `instances` and `inputs` is needed; {_EXPECTED}")
        self.texts = [each if type(each) is str else _text(each) for each in request.instances or request.inputs or ()]
        parameters = request.parameters or Parameters()
        self.options = Options(parameters.top_k, self.explain, parameters.threshold)


class V1ExplainAdapter(V1Adapter):
    explain = True


def _text(instance: _Instance) -> Text:
    """Other servers take a row of one column, or an object that names the input."""
    if isinstance(instance, tuple):
        return instance[0]
    return instance["text"] or "" if isinstance(instance, dict) and instance.keys() == {"text"} else instance
