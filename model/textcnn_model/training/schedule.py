"""How long and how hard to train. One rule for every file, from the number and length of its texts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_ORDINARY_ROWS = 10_000
_ORDINARY_TOKENS = 30
_ORDINARY_TAGS = 125
_TOKENS_PER_BATCH = 10_000
_USUAL_EPOCHS = 14
_MIN_EPOCHS = 3
_MIN_STEPS = 600
_MAX_EPOCHS = 200
_WARM_UP_SHARE = 0.1
_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True)
class Schedule:
    lengths: NDArray[np.int64]
    batch_size: int
    epochs: int
    token_dropout: float  # Hides a token in one place.
    vocabulary_dropout: float  # Hides a token throughout a batch, repeats and all.
    embedding_dropout: float
    adversarial_epsilon: float  # The adversarial step for each text, as a share of a token vector's length.
    embedding_learning_rate: float

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.lengths) / self.batch_size)

    def lr_factor(self, step: int) -> float:
        """The share of the full learning rate: up in a line, then down in a line."""
        rising = (step + 1) / (_WARM_UP_SHARE * self.steps)
        falling = (self.steps - step) / ((1 - _WARM_UP_SHARE) * self.steps)
        return min(rising, falling, 1)

    def batches(self, random: np.random.Generator) -> Iterator[list[int]]:
        """Shuffled batches of texts of similar length."""
        pools = np.arange(len(self.lengths)) // (_BATCHES_SORTED_TOGETHER * self.batch_size)
        for _ in range(self.epochs):
            shuffled = random.permutation(len(self.lengths))
            order = shuffled[np.lexsort((self.lengths[shuffled], pools))]
            for batch in random.permutation(math.ceil(len(order) / self.batch_size)).tolist():
                yield order[batch * self.batch_size : (batch + 1) * self.batch_size].tolist()


def plan_schedule(
    lengths: Sequence[int], epochs: int | None, pretrained: bool = True, taught: bool = False, tags: int = 0
) -> Schedule:
    """`tags` is the number of labels, if a row can have several."""
    rows, mean_length = len(lengths), max(float(np.mean(lengths)), 1)
    # More rows need fewer passes and less noise against overfitting, and can take larger steps.
    size_factor = max(rows / _ORDINARY_ROWS, 1)
    step_factor, noise_factor = min(size_factor**0.3, 3), max(size_factor**-0.7, 0.4)
    # A long text has many clues. Hiding whole tokens makes the network learn more than the strongest few of them.
    length_factor = float(np.clip(mean_length / _ORDINARY_TOKENS, 1, 30))
    batch_size = int(np.clip(min(64 * size_factor**0.5, _TOKENS_PER_BATCH / mean_length), 16, 256))
    for_enough_steps = min(_MIN_STEPS / math.ceil(rows / batch_size), _MAX_EPOCHS)
    # Most of a tagger's many labels are rare, and a rare label gets too few updates in the usual number of passes.
    usual_epochs = _USUAL_EPOCHS * float(np.clip((tags / _ORDINARY_TAGS) ** 0.5, 1, 2))
    return Schedule(
        lengths=np.array(lengths),
        batch_size=batch_size,
        epochs=epochs or math.ceil(max(usual_epochs / size_factor**0.5, for_enough_steps, _MIN_EPOCHS)),
        token_dropout=0.05 * length_factor**0.25 * noise_factor,
        vocabulary_dropout=0.05 * length_factor**0.57 * noise_factor,
        embedding_dropout=0.3 / length_factor**0.27 * noise_factor,
        # The step doubles the time, and adds little to a teacher's probabilities.
        adversarial_epsilon=0 if taught else 0.2 / length_factor**0.2 / step_factor,
        embedding_learning_rate=(8e-4 if pretrained else 4e-3) * step_factor,
    )
