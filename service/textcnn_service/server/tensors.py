"""The Open Inference Protocol's tensors, which its REST and gRPC forms share."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from textcnn_model.arguments import check_options
from textcnn_model.classifier import Classifier
from textcnn_model.errors import InvalidInputError, listing
from textcnn_model.prediction import Prediction
from textcnn_service.schemas import JSON_FLOAT_BYTES, ReplySize, check_count
from textcnn_service.server.http.adapters.adapter import Call, json_items

INPUT = "text"
NO_CLASSIFICATION = "the classification extension is not supported; ask for the output 'label'"
_LENGTH = struct.Struct("<I")


class Input(NamedTuple):
    name: str
    datatype: str
    shape: Sequence[int]
    data: bytes | Sequence[str] | Sequence[bytes]  # Raw, or element by element.


class _Output(NamedTuple):
    datatype: str
    values: Callable[[list[Prediction]], list[Any]]
    raw: Callable[[list[Any]], bytes]


def _labels(predictions: list[Prediction]) -> list[str | None]:
    """A multi-label model's are a JSON list, as every row of a tensor has the same length."""
    return [each.label if each.labels is None else msgspec.json.encode(each.labels).decode() for each in predictions]


def _probabilities(predictions: list[Prediction]) -> list[float]:
    return list(chain.from_iterable([each.probabilities.values() for each in predictions]))


def _raw_strings(values: list[str]) -> bytes:
    framed = {value: _LENGTH.pack(len(value.encode())) + value.encode() for value in set(values)}
    return b"".join(map(framed.__getitem__, values))


_OUTPUTS = {
    "label": _Output("BYTES", _labels, _raw_strings),
    "probabilities": _Output("FP32", _probabilities, lambda values: struct.pack(f"<{len(values)}f", *values)),
    "abstained": _Output("BOOL", lambda predictions: [each.abstained for each in predictions], bytes),
    "truncated": _Output("BOOL", lambda predictions: [each.truncated for each in predictions], bytes),
}


class TensorCall(Call[list[bytes]]):
    """A part is each wanted output's share of a slice."""

    smaller_reply = "leave out the output 'probabilities', as this protocol has no `top_k`"

    def __init__(
        self,
        inputs: Sequence[Input],
        outputs: Mapping[str, bool],
        raw_by_default: bool,
        threshold: float | None,
        classifier: Classifier,
    ) -> None:
        """`outputs` says whether each is wanted raw, or as JSON. With none, all are."""
        check_options(None, threshold)
        if unknown := [name for name in outputs if name not in _OUTPUTS]:
            raise InvalidInputError(f"there is no output {listing(unknown, 3)}; choose from {listing(_OUTPUTS)}")
        self.is_raw = dict(outputs) or dict.fromkeys(_OUTPUTS, raw_by_default)
        self.threshold, self._classes = threshold, len(classifier.labels)
        names, fields = [each.name for each in inputs], classifier.config.text_fields
        if names == [INPUT]:
            self.texts = _strings(inputs[0])
            return
        if not (fields and 0 < len(set(names)) == len(names) <= len(fields)):
            or_fields = f", or one for each of {listing(fields)}" * bool(fields)
            raise InvalidInputError(f"send one input named {INPUT!r}{or_fields}, and not {listing(names, 3) or 'none'}")
        columns = list(map(_strings, inputs))
        if len(set(map(len, columns))) > 1:
            raise InvalidInputError(f"the inputs {listing(names)} must have the same number of rows")
        self.texts = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def bytes_per_text(self, size: ReplySize) -> int:
        per_probability = {None: 0, True: 4, False: JSON_FLOAT_BYTES}[self.is_raw.get("probabilities")]
        return size.of_prediction(top_k=1) + size.classes * per_probability

    def pack(self, predictions: list[Prediction]) -> list[bytes]:
        if predictions:  # The model may have been replaced since the request arrived.
            self._classes = len(predictions[0].probabilities)
        return [
            (_OUTPUTS[name].raw if raw else json_items)(_OUTPUTS[name].values(predictions))
            for name, raw in self.is_raw.items()
        ]

    def outputs(self) -> list[dict[str, Any]]:
        return _described(self.is_raw, len(self.texts), self._classes)


def server_metadata() -> dict[str, Any]:
    return {"name": "textcnn-serve", "version": version("textcnn-serve"), "extensions": ["binary_tensor_data"]}


def model_metadata(classifier: Classifier) -> dict[str, Any]:
    return {
        "name": classifier.name,
        "versions": [classifier.version],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": INPUT, "datatype": "BYTES", "shape": [-1]}],
        "outputs": _described(_OUTPUTS, -1, len(classifier.labels)),
        "properties": {"labels": msgspec.json.encode(classifier.labels).decode()},
    }


def _described(names: Iterable[str], rows: int, classes: int) -> list[dict[str, Any]]:
    shapes = {"probabilities": [rows, classes]}
    return [{"name": name, "datatype": _OUTPUTS[name].datatype, "shape": shapes.get(name, [rows])} for name in names]


def _strings(tensor: Input) -> list[str]:
    about, shape = f"input {listing([tensor.name])}", list(tensor.shape[:3])
    if tensor.datatype != "BYTES" or not shape or shape[0] < 0 or shape[1:] not in ([], [1]):
        raise InvalidInputError(
            f"{about} must be BYTES of shape [n] or [n, 1] for n texts, not {tensor.datatype[:20]} of {shape}"
        )
    check_count(shape[0])
    elements = _unframed(tensor.data, shape[0]) if isinstance(tensor.data, bytes) else tensor.data
    if elements is None or len(elements) != shape[0]:
        raise InvalidInputError(f"{about} does not hold the {shape[0]:,} texts that its shape says")
    try:
        return [each if isinstance(each, str) else each.decode() for each in elements]
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{about} has a text that is not UTF-8; encode each with UTF-8") from error


def _unframed(raw: bytes, count: int) -> list[bytes] | None:
    """Each element follows its length. None unless there are exactly `count`."""
    elements, end, length_at = [], 0, _LENGTH.unpack_from
    try:
        for _ in range(count):
            start = end + 4
            end = start + length_at(raw, end)[0]
            elements.append(raw[start:end])
    except struct.error:
        return None
    return elements if end == len(raw) else None
