"""The Open Inference Protocol's tensors, which its REST and gRPC forms share."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError, listing
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_service.schemas import JSON_FLOAT_BYTES, ReplySize
from textcnn_service.server.core.request import InferenceRequest, Part, check_count

INPUT = "text"
NO_CLASSIFICATION = "the classification extension is not supported; ask for the output 'label'"
_OUTPUTS = {"label": "BYTES", "probabilities": "FP32", "abstained": "BOOL", "truncated": "BOOL"}
_LENGTH = struct.Struct("<I")


class Input(NamedTuple):
    name: str
    datatype: str
    shape: Sequence[int]
    data: bytes | Sequence[str] | Sequence[bytes]  # Raw, or element by element.


class TensorRequest(InferenceRequest):
    way_to_a_smaller_reply = "leave out the output 'probabilities', as this protocol has no `top_k`"

    def __init__(
        self,
        inputs: Sequence[Input],
        outputs: Mapping[str, bool],
        raw_by_default: bool,
        threshold: float | None,
        config: Config,
    ) -> None:
        """`outputs` says whether each is wanted raw, or as JSON. With none, all are."""
        self.options = Options(threshold=threshold)
        if unknown := [name for name in outputs if name not in _OUTPUTS]:
            raise InvalidInputError(f"there is no output {listing(unknown, 3)}; choose from {listing(_OUTPUTS)}")
        self.is_raw = dict(outputs) or dict.fromkeys(_OUTPUTS, raw_by_default)
        names, fields = [each.name for each in inputs], config.text_fields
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

    def reply_bytes_per_text(self, size: ReplySize) -> int:
        per_probability = {None: 0, True: 4, False: JSON_FLOAT_BYTES}[self.is_raw.get("probabilities")]
        return size.of_prediction(top_k=1) + size.classes * per_probability

    def encode(self, results: Results) -> Part:
        self._classes = len(results.output.config.labels)  # The model may have been replaced since the request arrived.
        return [_encoded(results, name, raw) for name, raw in self.is_raw.items()]

    def outputs(self) -> list[dict[str, Any]]:
        return _described(self.is_raw, len(self.texts), self._classes)


def server_metadata() -> dict[str, Any]:
    return {"name": "textcnn-serve", "version": version("textcnn-serve"), "extensions": ["binary_tensor_data"]}


def model_metadata(classifier: BatchClassifier) -> dict[str, Any]:
    return {
        "name": classifier.name,
        "versions": [classifier.version],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": INPUT, "datatype": "BYTES", "shape": [-1]}],
        "outputs": _described(_OUTPUTS, -1, len(classifier.labels)),
        "properties": {"labels": msgspec.json.encode(classifier.labels).decode()},
    }


def _encoded(results: Results, output: str, raw: bool) -> bytes:
    """Raw, or as a JSON list without its brackets."""
    values = getattr(results, output)
    if output == "probabilities":
        values = values.astype("<f4").data if raw else values.ravel().tolist()
    elif output == "label":
        if results.labels is not None:  # Every row of a tensor has the same length, so each is one JSON list.
            values = [msgspec.json.encode(labels).decode() for labels in results.labels]
        if raw:
            framed = {value: _LENGTH.pack(len(value.encode())) + value.encode() for value in set(values)}
            return b"".join(map(framed.__getitem__, values))
    return bytes(values) if raw else msgspec.json.encode(values)[1:-1]


def _described(names: Iterable[str], rows: int, classes: int) -> list[dict[str, Any]]:
    shapes = {"probabilities": [rows, classes]}
    return [{"name": name, "datatype": _OUTPUTS[name], "shape": shapes.get(name, [rows])} for name in names]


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
