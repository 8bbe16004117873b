"""The bodies of requests and replies. These types both validate and generate the OpenAPI schema."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from textcnn_model.architecture.layers import Architecture, Positive
from textcnn_model.bundle.config import Graph, ImportRecord, QuantizationRecord, Rate, Target, TrainingRecord
from textcnn_model.prediction import Prediction

MAX_BODY_BYTES = 16 * 2**20
MAX_REPLY_BYTES = 64 * 2**20
MAX_TEXTS = 10_000

JSON_FLOAT_BYTES = 11
_BYTES_PER_PREDICTION = 100
_EXPLANATION_BYTES_PER_CHARACTER, _MAX_EXPLANATION_BYTES = 40, 2**15

SentText = str | dict[str, str | None]


class PredictRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Either one `text` or a list of `texts`. A text is a string, or an object of the model's `text_fields`.

    `top_k` keeps only that many probabilities. `explain` adds the phrases that decided each label.
    `threshold` is the certainty under which to abstain, in place of the model's own. Null means absent.
    """

    text: SentText | None = None
    texts: Annotated[list[SentText], msgspec.Meta(extra_json_schema={"maxItems": MAX_TEXTS})] | None = None
    top_k: Positive | None = None
    explain: bool | None = None
    threshold: Rate | None = None


class SingleReply(Prediction, kw_only=True):
    """The prediction for `text`, and the model that made it."""

    model: str
    version: str


class BulkReply(msgspec.Struct, gc=False):
    """The predictions for `texts`, in their order, and the model that made them."""

    predictions: list[Prediction]
    model: str
    version: str


class Limits(msgspec.Struct):
    max_tokens: int
    max_characters: int
    max_texts: int = MAX_TEXTS
    max_body_bytes: int = MAX_BODY_BYTES
    max_reply_bytes: int = MAX_REPLY_BYTES


class ModelDescription(msgspec.Struct):
    name: str
    version: str
    labels: list[str]
    label_thresholds: tuple[float, ...] | None
    threshold: float | None
    targets: tuple[Target, ...]
    text_fields: tuple[str, ...]
    architecture: Architecture | None
    graph: Graph | Literal["imported"]
    provider: str
    explainable: bool
    limits: Limits
    training: TrainingRecord | None
    imported: ImportRecord | None
    quantization: QuantizationRecord | None


class ModelList(msgspec.Struct):
    """Every model served. The first one answers `/predict`."""

    models: list[ModelDescription]


class Status(msgspec.Struct):
    status: str


class ErrorReply(msgspec.Struct):
    """The cause, and the way out."""

    error: str


class ReplySize:
    """Estimates the bytes that a text adds to a model's reply. The server reserves them, and clients stay under."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.classes = len(labels)
        self._label_bytes = len(msgspec.json.encode(labels)) // len(labels)

    def of_prediction(self, top_k: int | None, bytes_per_probability: int = JSON_FLOAT_BYTES) -> int:
        shown = min(top_k, self.classes) if top_k else self.classes
        return _BYTES_PER_PREDICTION + self._label_bytes + shown * (self._label_bytes + bytes_per_probability)

    @staticmethod
    def of_explanation(characters: int) -> int:
        """A text has a few phrases for each token, and at most one for each filter."""
        return _BYTES_PER_PREDICTION + min(_EXPLANATION_BYTES_PER_CHARACTER * characters, _MAX_EXPLANATION_BYTES)
