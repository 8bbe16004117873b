"""The choices that a user can make about training, and their defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    embedding_dim: int = 256
    kernels: tuple[int, ...] = (3, 4, 5)
    filters: int = 100
    vocabulary_size: int = 30_000
    max_tokens: int = 16_384
    epochs: int | None = None  # None suits the amount of data.
    seed: int = 0
