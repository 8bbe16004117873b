"""What a bundle says about itself: the types behind `config.json`."""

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


class TextRules(msgspec.Struct, frozen=True):
    """How a text becomes the graph's input, beyond what `tokenizer.json` says."""

    max_tokens: Positive


class Scores(msgspec.Struct, frozen=True):
    """How well a model did on labelled rows. Rates run from 0 to 1."""

    rows: int
    accuracy: float
    macro_f1: float


class TrainingRecord(msgspec.Struct, frozen=True):
    """How a model was trained, and how it did on rows that it was not trained on."""

    rows: int
    epochs: int
    seed: int
    validation: Scores | None


class Config(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    text_rules: TextRules
    architecture: Architecture
    graph: Graph = "lookup"
    training: TrainingRecord | None = None
    checksums: dict[str, str] = {}  # file name -> SHA-256
