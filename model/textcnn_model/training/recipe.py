"""The choices that a user can make about training, and their defaults."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from textcnn_model.architecture.layers import Architecture, kim_layers
from textcnn_model.architecture.network_file import NetworkFile, TokenizerKind
from textcnn_model.architecture.tables import Precision

Variant = Literal["non-static", "static", "multichannel", "rand"]

_VALUES_PER_TOKEN = 768  # Serving spends most of its time fetching them.
_MIN_FILTERS = 112
_LONG_TEXT_TOKENS = 80
_MAX_BAG_LABELS = 48


@dataclass(frozen=True)
class Recipe:
    embeddings: str = "auto"
    teacher: str = "auto"
    embedding_dim: int | None = None  # None is the default, or the pretrained width if that is less.
    variant: Variant = "non-static"
    tokenizer: TokenizerKind = "subword"
    vocabulary_size: int = 30_000
    max_tokens: int = 16_384
    kernels: tuple[int, ...] = (1, 2)
    filters: int | None = None  # None is as many as fill the lookup tables.
    network: NetworkFile | None = None  # In place of Kim's, with those kernels and filters.
    balance_classes: bool = False
    target_accuracy: float | None = None  # On the texts that the model does not abstain on.
    epochs: int | None = None  # None suits the amount of data.
    seed: int = 0
    precision: Precision = "int8"  # Only if it changes few answers.

    def architecture(self, embedding_dim: int, multi_label: bool, classes: int, mean_tokens: float) -> Architecture:
        if self.network:
            return self.network.architecture(embedding_dim, multi_label)
        bag = mean_tokens >= _LONG_TEXT_TOKENS and classes <= _MAX_BAG_LABELS
        filters = self.filters or max((_VALUES_PER_TOKEN - bag * _MAX_BAG_LABELS) // sum(self.kernels), _MIN_FILTERS)
        architecture = NetworkFile(kim_layers(self.kernels, filters)).architecture(embedding_dim, multi_label)
        return msgspec.structs.replace(architecture, bag_of_tokens=bag)
