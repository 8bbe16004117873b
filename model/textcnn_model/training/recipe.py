"""The choices that a user can make about training, and their defaults."""

from dataclasses import dataclass
from typing import Literal

from textcnn_model.architecture.layers import kim_layers
from textcnn_model.architecture.network_file import NetworkFile, TokenizerKind

Variant = Literal["non-static", "static", "multichannel", "rand"]


@dataclass(frozen=True)
class Recipe:
    embeddings: str = "auto"
    embedding_dim: int | None = None  # None is the default, or the pretrained width if that is less.
    variant: Variant = "non-static"
    tokenizer: TokenizerKind = "subword"
    vocabulary_size: int = 30_000
    max_tokens: int = 16_384
    kernels: tuple[int, ...] = (1, 2, 3, 4)
    filters: int = 112
    network: NetworkFile | None = None  # In place of Kim's, with those kernels and filters.
    balance_classes: bool = False
    target_accuracy: float | None = None  # On the texts that the model does not abstain on.
    epochs: int | None = None  # None suits the amount of data.
    seed: int = 0

    @property
    def design(self) -> NetworkFile:
        return self.network or NetworkFile(kim_layers(self.kernels, self.filters))
