"""What a bundle says about itself: the types behind `config.json`."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

FORMAT_VERSION = 1

Positive = Annotated[int, msgspec.Meta(ge=1)]
Graph = Literal["lookup", "conv"]
Device = Literal["auto", "cpu", "cuda"]


class Architecture(msgspec.Struct, frozen=True):
    """Kim's network: an embedding, then one convolution of `filters` filters for each kernel width."""

    embedding_dim: Positive
    kernels: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1)]
    filters: Positive
    multi_label: bool = False  # A sigmoid for each label, in place of a softmax over them.


class TextRules(msgspec.Struct, frozen=True):
    """How a text becomes the graph's input, beyond what `tokenizer.json` says."""

    max_tokens: Positive


class Scores(msgspec.Struct, frozen=True):
    """How well a model did on labelled rows. Rates run from 0 to 1."""

    rows: int
    accuracy: float  # With several labels a row, all of them must be right.
    accuracy_interval: tuple[float, float]  # At 95% confidence.
    macro_f1: float
    calibration_error: float


class TokenRates(msgspec.Struct, frozen=True):
    unknown: float  # of tokens
    truncated: float  # of texts


class Histogram(msgspec.Struct, frozen=True):
    """`counts[i]` values were at least `edges[i - 1]` and below `edges[i]`. The first and last bins are open."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class Distribution(msgspec.Struct, frozen=True):
    """What a model's traffic looks like, whatever the true labels. Confidence is a text's highest probability."""

    predicted_labels: dict[str, int]
    confidence: Histogram
    tokens: Histogram


class TrainingRecord(msgspec.Struct, frozen=True):
    """How a model was trained, and how it did on rows that it was not trained on."""

    date: datetime
    data_fingerprint: str
    rows: int
    embeddings: str
    variant: str
    tokenizer: str
    epochs: int
    seed: int
    temperature: float  # Already folded into the weights.
    token_rates: TokenRates
    validation: Scores | None
    validation_distribution: Distribution | None


class Config(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    label_thresholds: tuple[float, ...] | None = None  # Multi-label only: the probability from which each applies.
    text_rules: TextRules
    architecture: Architecture
    graph: Graph = "lookup"
    training: TrainingRecord | None = None
    checksums: dict[str, str] = {}  # file name -> SHA-256

    def __post_init__(self) -> None:
        if len(self.label_thresholds or ()) != len(self.labels) * self.architecture.multi_label:
            raise ValueError("a multi-label model, and no other, has one threshold for each label")
